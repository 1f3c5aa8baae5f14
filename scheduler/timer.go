package scheduler

import "time"

// exitSlack is how long past its grace a run may take before its room is no
// longer counted on.
const exitSlack = time.Minute

type byDue struct{}

func (byDue) before(a, b *job) bool  { return a.due < b.due || a.due == b.due && a.place < b.place }
func (byDue) position(j *job) *int32 { return &j.timeAt }

// retime sets a job's timer to the next time at which the clock alone changes
// something about it.
func (e *Engine) retime(j *job) {
	due := Never
	consider := func(at time.Duration) {
		if at > e.now {
			due = min(due, at)
		}
	}
	switch j.state {
	case waiting:
		consider(j.notBefore)
		consider(e.patientUntil(j))
	case running:
		consider(j.run.protectedUntil)
		consider(j.run.retryAt)
	case stopping:
		consider(j.run.protectedUntil)
		consider(j.exitBy() + exitSlack)
	}
	was := j.due
	switch j.due = due; {
	case was == due:
	case was == Never:
		e.timers.push(j)
	case due == Never:
		e.timers.remove(j)
	default:
		e.timers.fix(j)
	}
}

// fireTimers updates indexes only: what it does follows from the time, so it
// needs no record.
func (e *Engine) fireTimers() {
	for len(e.timers.items) > 0 && e.timers.items[0].due <= e.now {
		if j := e.timers.items[0]; j.state == waiting {
			e.refile(j)
		} else {
			e.review(j)
		}
	}
}
