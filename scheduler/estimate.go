package scheduler

import (
	"time"

	"github.com/allot-sched/allot/placement"
)

// Estimate is when a waiting job should start.
type Estimate struct {
	// Start is Never if the healthy nodes could not hold the job.
	Start time.Duration `json:"start"`
	// Promise says that the job starts by then, unless a node fails or a victim
	// does not exit in time. Otherwise Start is a guess.
	Promise bool `json:"promise,omitzero"`
}

// Estimate says when a waiting job should start. Nobody tells the engine how
// long runs last, so a guess rests on protections, shares and the work that is
// queued ahead. It changes no later decision, and costs about as much as
// [Engine.Explain].
func (e *Engine) Estimate(id string) (Estimate, error) {
	j, err := e.waitingJob(id)
	switch {
	case err != nil:
		return Estimate{}, err
	case j.state == starting:
		return Estimate{Start: max(e.now, j.run.startBy), Promise: true}, nil
	case j.reservation != nil:
		return Estimate{Start: max(e.now, j.reservation.start), Promise: true}, nil
	case !e.cluster.Fits(j.form.shape, placement.Scope{}):
		return Estimate{Start: Never}, nil
	}
	return Estimate{Start: max(j.notBefore, e.now+wholeMilliseconds(e.guessWait(j)))}, nil
}

// guessWait is the time in which the job's turn comes, if runs of its size make
// way as their protections end.
func (e *Engine) guessWait(j *job) time.Duration {
	t := e.takerFor(j)
	var ahead int64 // Units of jobs that want the same kind of room.
	rival := func(f *form) bool { return f.units <= j.form.units && 2*f.units >= j.form.units }
	e.eachAhead(j, func(l *lane, _ tier) {
		if rival(l.form) {
			ahead += int64(l.size()) * l.form.units
		}
	}, func(other turn) {
		if rival(other.job.form) {
			ahead += other.job.form.units
		}
	})
	var rate float64 // Units a second that such runs give up.
	for _, holder := range e.holderAt {
		if holder != nil && 2*holder.form.units >= j.form.units {
			rate += float64(holder.form.units) / max(holder.protection(), 2*(e.now-holder.run.started), time.Hour).Seconds()
		}
	}
	if ahead == 0 && e.couldStart(t) {
		return 0
	}
	wait := e.policy.MaxProtection
	if rate > 0 {
		wait = time.Duration(min(float64(ahead+j.form.units)/rate, longestSetting.Seconds()) * float64(time.Second))
	}
	if t.tier == tierIdle || j.form.small() {
		return wait
	}
	e.gatherAll(j)
	if e.earliest(j, e.unreservedScope(j)) {
		if e.large(j.form) && e.policy.ReserveAfter != Off && e.mayReserveGang(j) {
			return max(e.plan.Start, j.waitingSince+e.policy.ReserveAfter, e.now) - e.now
		}
		wait = max(wait, e.plan.Start-e.now)
	}
	return wait
}
