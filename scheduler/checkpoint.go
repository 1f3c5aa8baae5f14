package scheduler

import "time"

const (
	// justSaved is how long after a checkpoint, or its start, a run is cheap to evict.
	justSaved = 10 * time.Minute
	// saveSlack allows for a checkpoint that comes later than the last gap suggests.
	saveSlack = 30 * time.Second
)

// aboutToSave reports whether a run has much unsaved work, and is worth waiting
// for. Once a checkpoint is overdue it no longer is, so a run cannot stay for
// ever by never saving.
func (e *Engine) aboutToSave(j *job) bool {
	unsaved := e.now - j.run.saved
	return j.group.Saves && unsaved > justSaved && unsaved < justSaved+e.policy.CheckpointWait
}

// untilSaved is the longest that the planned victims are still waited for.
func (e *Engine) untilSaved() (wait time.Duration) {
	for _, allocation := range e.plan.Victims {
		if victim := e.holderAt[allocation.Index()]; victim.budgeted() && e.aboutToSave(victim) {
			wait = max(wait, victim.run.saved+justSaved+e.policy.CheckpointWait-e.now)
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
