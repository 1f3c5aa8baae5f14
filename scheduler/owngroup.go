package scheduler

import (
	"slices"
	"time"
)

// shortRuntime is the longest minimum runtime of a short job.
const shortRuntime = time.Hour

func (c class) short() bool { return c.form.small() && c.protection <= shortRuntime }

func (j *job) smallAndLong() bool { return j.form.small() && j.protection() > shortRuntime }

// yieldsToOwnGroup reports whether a resumable run makes way for its group's jobs.
func (e *Engine) yieldsToOwnGroup(victim *job) bool { return e.policy.Rotate || victim.smallAndLong() }

// settleGroups lets short jobs evict their own group's small, long runs, and,
// with rotation, lets any job evict any of them. It comes after fair share has
// had its pick, so a group keeps only room that no other may take.
func (e *Engine) settleGroups() {
	for _, g := range e.toSettle.take() {
		for e.settleOne(g) {
			e.serve(tierFair)
		}
	}
}

func (e *Engine) settleOne(g *group) bool {
	if len(g.lanes) == 0 || !slices.ContainsFunc(g.exposed, e.yieldsToOwnGroup) {
		return false
	}
	turns := e.turns[:0]
	for _, l := range g.lanes {
		if l.protection > 0 && (e.policy.Rotate || l.short()) {
			turns = append(turns, turn{e.head(l), tierFair})
		}
	}
	slices.SortFunc(turns, e.compareTurns)
	e.turns = turns
	for _, next := range turns {
		j := next.job
		t := taker{class: j.pile.lane.class, group: g, tier: tierFair, own: true}
		if slices.ContainsFunc(g.exposed, func(v *job) bool { return e.mayTakeBudgeted(t, v, false) }) &&
			j.cappedBy() == nil && e.findVictims(t) && !e.putsOff(j) {
			e.admit(j, t.cause(e), "")
			return true
		}
	}
	return false
}
