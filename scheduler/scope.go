package scheduler

import (
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
)

// fences are the sets of nodes that some jobs must keep off.
type fences struct {
	// version counts changes to the nodes, the topology and the policy.
	version uint64

	headroom        placement.NodeSet
	headroomVersion uint64
	headroomKept    bool

	lent  placement.NodeSet // Nodes where victims have yet to exit.
	avoid placement.NodeSet // The last scope's.
}

// survey brings what a form knows about the nodes up to date.
func (e *Engine) survey(f *form) {
	headroom := e.headroom()
	if f.version == e.fences.version {
		return
	}
	f.version, f.leaves = e.fences.version, 0
	if !f.small() {
		f.leaves = e.cluster.MinLeaves(f.shape)
	}
	f.needsHeadroom = headroom.Len() > 0 && !e.cluster.FitsIfEmptied(f.shape, placement.Scope{Avoid: headroom})
}

// scope returns where a taker may start at a time. It is valid until the next
// scope is made.
func (e *Engine) scope(t taker, start time.Duration) placement.Scope {
	scope := e.openScope(t.form, t.tier == tierExpress)
	if t.patient {
		scope.MaxLeaves = t.form.leaves
	}
	for _, r := range e.reservations {
		if t.endsBy(start, r) {
			break
		}
		scope.Avoid.Union(&r.nodes)
	}
	e.keepApart(scope, t.form, func(*reservation) bool { return true })
	if scope.Avoid.Len() == 0 {
		scope.Avoid = nil
	}
	return scope
}

// openScope is the whole pool, less the headroom for those that can do without.
func (e *Engine) openScope(f *form, express bool) placement.Scope {
	e.survey(f)
	avoid := &e.fences.avoid
	if express || f.needsHeadroom {
		avoid.Clear()
	} else {
		avoid.CopyFrom(&e.fences.headroom)
	}
	return placement.Scope{Avoid: avoid}
}

func (e *Engine) withoutLent(scope placement.Scope) placement.Scope {
	scope.Avoid = &e.fences.avoid
	scope.Avoid.Union(&e.fences.lent)
	return scope
}

// endsBy reports whether a run could be gone when a reservation falls due.
func (c class) endsBy(start time.Duration, r *reservation) bool {
	return start+c.protection+c.grace <= r.start && start+c.grace < r.start
}

// fenced reports whether a node is outside a taker's scope.
func (e *Engine) fenced(n *node, t taker) bool {
	if n.reservation != nil && !t.endsBy(e.now, n.reservation) {
		return true
	}
	e.survey(t.form)
	return t.tier != tierExpress && !t.form.needsHeadroom && e.fences.headroom.Has(n.id)
}

// putsOff reports whether the plan would start a job later than it was promised.
func (e *Engine) putsOff(j *job) bool {
	if j.reservation == nil {
		return false
	}
	start, _ := e.plannedStart()
	e.plan.Short = 1
	return start > max(e.now, j.reservation.start)
}

// inTime reports whether the plan keeps every reservation, once the wait for
// its victims is counted.
func (e *Engine) inTime(t taker) bool {
	if len(e.reservations) == 0 {
		return true
	}
	start, _ := e.plannedStart()
	e.plan.Short = 1
	return !slices.ContainsFunc(e.plan.Placement.Workers, func(w placement.Worker) bool {
		r := e.nodeAt[w.Node.Index()].reservation
		return r != nil && !t.endsBy(start, r)
	})
}
