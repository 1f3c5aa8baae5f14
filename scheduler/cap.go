package scheduler

import (
	"cmp"
	"slices"
)

// cappedBy returns the group whose cap forbids holding that much more, if any.
func (g *group) cappedBy(units int64) *group {
	for ; g != nil && units > 0; g = g.parent {
		if g.Cap > 0 && g.held+units > g.Cap {
			return g
		}
	}
	return nil
}

// capBelow returns the group whose whole cap is less than that much, if any.
func (g *group) capBelow(units int64) *group {
	for g != nil && (g.Cap == 0 || g.Cap >= units) {
		g = g.parent
	}
	return g
}

// cappedBy returns the group whose cap keeps a job waiting, if any. A
// reservation counts against the cap already.
func (j *job) cappedBy() *group {
	if j.reservation != nil {
		return nil
	}
	return j.group.cappedBy(j.form.units)
}

// yieldUnderCap evicts a capped group's unbudgeted runs if only they keep a
// budgeted job waiting. It reports whether the job must now wait for the group
// to hold less; if not, it is room that the job lacks.
func (e *Engine) yieldUnderCap(j *job, t taker, capped *group) bool {
	excess := capped.held + j.form.units - capped.Cap
	if !j.budgeted() || excess > capped.held-capped.running {
		return true
	}
	runs := slices.DeleteFunc(slices.Clone(e.exposed.common), func(v *job) bool { return v.state != running || !v.group.under(capped) })
	// What is neither running nor reserved is on its way out.
	excess -= capped.held - capped.running - capped.unbudgeted - e.reservedUnder(capped)
	slices.SortFunc(runs, e.byPrice)
	n := 0
	for ; n < len(runs) && excess > 0; n++ {
		excess -= runs[n].form.units
	}
	if excess > 0 || n == 0 {
		return true
	}
	if !e.findRoom(t) {
		return false
	}
	for _, victim := range runs[:n] {
		e.evictFor(victim, CauseUnbudgeted, j)
	}
	return true
}

func (e *Engine) byPrice(a, b *job) int {
	return cmp.Or(cmp.Compare(e.price(a, e.now), e.price(b, e.now)), byPlace(a, b))
}

func (e *Engine) reservedUnder(g *group) (units int64) {
	for _, r := range e.reservations {
		if r.job.group.under(g) {
			units += r.job.form.units
		}
	}
	return units
}

// park sets a lane aside until the capped group holds less.
func (e *Engine) park(l *lane, capped *group) {
	e.leaveQueue(l)
	l.parkedBy, capped.parked = capped, append(capped.parked, l)
}

func (e *Engine) unpark(capped *group) {
	for _, l := range capped.parked {
		l.parkedBy = nil
		e.toRetier.add(l.group)
		e.toSettle.add(l.group)
	}
	capped.parked = nil
}

func (e *Engine) unparkAbove(g *group) {
	for ; g != nil; g = g.parent {
		e.unpark(g)
	}
}
