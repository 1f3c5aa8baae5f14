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

// nextSave is when a run's next checkpoint is expected, going by the gap before
// the job's last one, or else its group's. It is Never if they report none.
func (j *job) nextSave() time.Duration {
	if gap := cmp.Or(j.saveEvery, j.group.SaveEvery); gap > 0 {
		return j.run.saved + gap
	}
	return Never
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
	at := max(e.now, j.run.protectedUntil)
	if j.saveEvery <= 0 || !j.budgeted() {
		return at
	}
	unsaved := (at - j.run.saved) % j.saveEvery
	if left := j.saveEvery - unsaved + saveSlack; unsaved > justSaved && left <= wait {
		return at + left
	}
	return at
}
