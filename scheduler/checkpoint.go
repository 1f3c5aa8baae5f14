package scheduler

import (
	"cmp"
	"time"
)

const (
	// justSaved is how long after a checkpoint, or its start, a run is cheap to evict.
	justSaved = 10 * time.Minute
	// A checkpoint may come later than the last gap suggests. Plans allow for
	// saveSlack, and a victim is waited for up to saveOverdue.
	saveSlack   = 30 * time.Second
	saveOverdue = 5 * time.Minute
)

// cadence is how a job, or the last of a group's to do so, has saved its work.
type cadence struct {
	// First is from a run's start to its first checkpoint, start-up included.
	First time.Duration `json:"first,omitzero"`
	Every time.Duration `json:"every,omitzero"`
}

func (e *Engine) applyCheckpoint(j *job) {
	switch gap := e.now - j.run.saved; {
	case gap == 0:
		return
	case j.run.saved == j.run.started:
		j.saves.First, j.group.Saves.First = gap, gap
	default:
		j.saves.Every, j.group.Saves.Every = gap, gap
	}
	j.run.saved = e.now
	if j.run.exposed && j.budgeted() && j.resumable {
		e.madeRoom(j)
		e.toSettle.add(j.group)
	}
}

// saveEvery is the gap expected between a job's checkpoints, or zero if neither
// it nor its group has reported any.
func (j *job) saveEvery() time.Duration {
	return cmp.Or(j.saves.Every, j.group.Saves.Every, j.saves.First, j.group.Saves.First)
}

// nextSave is when a run's next checkpoint is expected, or Never.
func (j *job) nextSave() time.Duration {
	gap := j.saveEvery()
	if j.run.saved == j.run.started {
		gap = cmp.Or(j.saves.First, j.group.Saves.First)
	}
	if gap <= 0 {
		return Never
	}
	return j.run.saved + gap
}

// aboutToSave reports whether a run has much unsaved work, and should save it
// soon enough to be waited for. Once a checkpoint is overdue it no longer is,
// so a run cannot stay by not saving.
func (e *Engine) aboutToSave(j *job) bool {
	next := j.nextSave()
	return e.now-j.run.saved > justSaved && next <= e.now+e.policy.CheckpointWait && e.now < next+saveOverdue
}

// untilSaved is the longest that the planned victims are still waited for.
func (e *Engine) untilSaved() (wait time.Duration) {
	for _, allocation := range e.plan.Victims {
		if victim := e.holderAt[allocation.Index()]; victim.budgeted() && e.aboutToSave(victim) {
			wait = max(wait, victim.nextSave()+saveOverdue-e.now)
		}
	}
	return wait
}

// afterSave returns the best time to plan a run's eviction for: the end of its
// protection, or its next checkpoint if that is expected within the wait.
func (e *Engine) afterSave(j *job, wait time.Duration) time.Duration {
	at, last, next, gap := max(e.now, j.run.protectedUntil), j.run.saved, j.nextSave(), j.saveEvery()
	if next == Never || gap <= 0 || !j.budgeted() || !j.resumable {
		return at
	}
	if next+saveSlack <= at {
		last = at - (at-next-saveSlack)%gap - saveSlack
		next = last + gap
	}
	if at-last > justSaved && next+saveSlack-at <= wait {
		return next + saveSlack
	}
	return at
}
