package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/allot-sched/allot/preempt"
)

const (
	// restartCost stands for the time that a victim spends exiting and starting up.
	restartCost = 2 * time.Minute
	// Budgeted runs go after unbudgeted ones, and runs that cannot resume last.
	budgetedFactor = 1 << 20
	sessionFactor  = 1 << 6
	// dearest keeps sums of prices from overflowing.
	dearest = 1 << 48

	// firstLook is how many runs a search considers before it looks at more.
	// The cheapest of so many is nearly as cheap as the cheapest of all.
	firstLook = 128
	// lastLook is how many groups in a row, from the most overdrawn down, must
	// be out of a taker's reach for the rest to be passed over.
	lastLook = 64
)

// exposure lists the runs that can be evicted.
type exposure struct {
	common []*job   // Unbudgeted, or stopping anyway: anybody's.
	groups []*group // Those with budgeted ones; the most overdrawn first, as of the last tick.
}

func (e *Engine) setExposed(j *job, exposed bool) {
	r, g, list := j.run, j.group, &e.exposed.common
	if r.exposed == exposed {
		return
	}
	if j.budgeted() && j.state == running {
		list = &g.exposed
	}
	gpus := j.form.gpus
	if !exposed {
		gpus = -gpus
	}
	for _, n := range r.nodes {
		n.exposedGPUs += gpus
	}
	if r.exposed = exposed; !exposed {
		last := len(*list) - 1
		(*list)[r.exposedAt], (*list)[last].run.exposedAt = (*list)[last], r.exposedAt
		(*list)[last], *list = nil, (*list)[:last]
		return
	}
	r.exposedAt, *list = len(*list), append(*list, j)
	e.madeRoom(j)
	if list == &g.exposed {
		e.toSettle.add(g)
		if !g.listed {
			g.listed, g.ratio = true, e.books.Standing(g.id).Ratio
			i, _ := slices.BinarySearchFunc(e.exposed.groups, g, byOverdraft)
			e.exposed.groups = slices.Insert(e.exposed.groups, i, g)
		}
	}
}

func byOverdraft(a, b *group) int {
	return cmp.Or(cmp.Compare(b.ratio, a.ratio), a.id.Index()-b.id.Index())
}

func (e *Engine) rankExposed() {
	e.exposed.groups = slices.DeleteFunc(e.exposed.groups, func(g *group) bool {
		g.listed, g.ratio = len(g.exposed) > 0, e.books.Standing(g.id).Ratio
		return !g.listed
	})
	slices.SortFunc(e.exposed.groups, byOverdraft)
}

// taker is a waiting job, as far as its right to room goes.
type taker struct {
	class
	group *group
	tier  tier
	// own lets it take from its own group, and from no other.
	own bool
	// hasty lets it ignore checkpoints, to find out whether it waits for one.
	hasty bool
}

func (t taker) cause(e *Engine) Cause {
	switch {
	case t.own && e.policy.Rotate:
		return CauseRotation
	case t.own:
		return CauseOwnGroup
	}
	return [...]Cause{tierExpress: CauseExpress, tierPaused: CauseFairShare, tierStarved: CauseStarvation, tierFair: CauseFairShare, tierIdle: ""}[t.tier]
}

// outranks reports whether a taker may evict any of another group's resumable runs.
func (e *Engine) outranks(t taker, victim *group) bool {
	if t.own || victim == t.group {
		return false
	}
	return e.leads(t.group, victim) || t.tier == tierStarved && e.aboveShare(victim)
}

// leads reports whether fair share lets one group evict another. A group that is
// within its budget and its share is not evicted for what its siblings have spent.
func (e *Engine) leads(g, victim *group) bool {
	if !e.books.Leads(g.id, victim.id, e.policy.MarginPercent) {
		return false
	}
	standing := e.books.Standing(victim.id)
	return !standing.Within || float64(victim.running) > standing.Units ||
		100*standing.Ratio > float64(100+e.policy.MarginPercent)*e.books.Standing(g.id).Ratio
}

// mayTake reports whether a taker may evict an exposed run.
func (e *Engine) mayTake(t taker, victim *job) bool {
	if t.tier == tierIdle {
		return false
	}
	return !victim.budgeted() || victim.state == stopping || e.mayTakeBudgeted(t, victim, e.outranks(t, victim.group))
}

func (e *Engine) mayTakeBudgeted(t taker, victim *job, outranks bool) bool {
	switch {
	case !victim.resumable:
		return outranks && e.mayEndSession(t, victim)
	case t.tier == tierExpress && victim.form.small():
		return true
	case !t.hasty && e.aboutToSave(victim) && (victim.form.units >= t.form.units || t.patient && t.form.small()):
		return false
	}
	return outranks || t.own && victim.group == t.group && e.yieldsToOwnGroup(victim)
}

// mayEndSession reports whether a run that cannot resume may be ended for a
// taker that outranks its group. The group's resumable runs go first, even if
// that means waiting for them to save.
func (e *Engine) mayEndSession(t taker, victim *job) bool {
	return !t.patient && !e.books.Standing(victim.group.id).Within &&
		(t.hasty || !slices.ContainsFunc(victim.group.exposed, func(j *job) bool { return j.resumable && e.aboutToSave(j) }))
}

// price is the work that evicting a run at a time would lose.
func (e *Engine) price(j *job, at time.Duration) int64 {
	if j.state == stopping {
		return 0
	}
	size := j.form.units
	if e.config.Resource == resourceCPU {
		size /= 1000
	}
	unsaved := at - j.run.saved
	if !j.resumable {
		unsaved = at - j.run.started
	}
	price := min(max(size, 1), 1<<16) * int64(min(unsaved+restartCost+j.grace, 24*time.Hour)/time.Second)
	if j.budgeted() {
		price *= budgetedFactor
	}
	if !j.resumable && j.budgeted() {
		price *= sessionFactor
	}
	return min(price, dearest)
}

// findVictims plans a start that needs evictions, looking at more runs only
// when a few were not enough.
func (e *Engine) findVictims(t taker) bool {
	f := t.form
	for limit := firstLook + 4*f.workers; ; limit *= 4 {
		gpus := e.gatherVictims(t, limit) + e.cluster.FreeGPUs()
		if gpus < f.gpus {
			e.plan.Short = f.shortfall(gpus)
		} else if len(e.candidates) > 0 && e.planVictims(t) {
			return true
		}
		if len(e.candidates) < limit {
			return false
		}
	}
}

func (e *Engine) planVictims(t taker) bool {
	if !e.selector.Plan(e.now, t.form.shape, e.scope(t, e.now), e.candidates, &e.plan) {
		return false
	}
	// Waiting for these victims may push the run into a reservation.
	return e.inTime(t) ||
		e.selector.Plan(e.now, t.form.shape, e.scope(t, e.now+e.policy.MaxGrace), e.candidates, &e.plan) && e.inTime(t)
}

// gatherVictims lists up to limit runs that a taker may evict, and returns
// their GPUs.
func (e *Engine) gatherVictims(t taker, limit int) (gpus int) {
	e.candidates = e.candidates[:0]
	gather := func(runs []*job, common, outranks bool) {
		// Starting anywhere keeps a short look from always seeing the same runs.
		i := int(uint64(e.now/time.Second) % uint64(max(len(runs), 1)))
		for range runs {
			if len(e.candidates) == limit {
				return
			}
			if i++; i == len(runs) {
				i = 0
			}
			if j := runs[i]; common || e.mayTakeBudgeted(t, j, outranks) {
				e.candidates = append(e.candidates, preempt.Candidate{Run: j.run.allocation, Cost: e.price(j, e.now), ProtectedUntil: e.now})
				gpus += j.form.gpus
			}
		}
	}
	gather(e.exposed.common, true, false)
	if t.own {
		gather(t.group.exposed, false, false)
		return gpus
	}
	misses := 0
	for _, g := range e.exposed.groups {
		if len(e.candidates) == limit || misses == lastLook {
			break
		}
		if len(g.exposed) == 0 {
			continue
		}
		misses++
		if outranks := e.outranks(t, g); outranks || t.tier == tierExpress {
			gather(g.exposed, false, outranks)
			misses = 0
		}
	}
	return gpus
}
