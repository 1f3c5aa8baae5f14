package scheduler

import (
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
)

// worthMoving is how much sooner a reservation must start to be moved.
const worthMoving = 10 * time.Minute

// reserve promises a job the tightest nodes that are free by the deadline, or
// as soon after it as any are.
func (e *Engine) reserve(j *job, deadline time.Duration) bool {
	e.gatherAll(j)
	scope := e.unreservedScope(j)
	if !e.earliest(j, scope) {
		return false
	}
	loosest, deadline := e.cluster.Leaves(&e.plan.Placement), max(deadline, e.plan.Start)
	if j.reservation == nil {
		deadline = max(deadline, e.patientUntil(j))
	}
	if j.form.leaves > 0 && j.form.leaves < loosest {
		// Doubling the slack finds a tight set in few tries.
		for slack := 0; ; slack = max(1, 2*slack) {
			if scope.MaxLeaves = j.form.leaves + slack; scope.MaxLeaves >= loosest {
				scope.MaxLeaves = 0
			}
			if e.earliest(j, scope) && e.plan.Start <= deadline || scope.MaxLeaves == 0 {
				break
			}
		}
	}
	return e.promise(j)
}

// promise reserves what has been planned. It takes the promise back if the
// search that must keep it, which sees only those nodes, cannot find the way.
func (e *Engine) promise(j *job) bool {
	ranks := e.cluster.RanksOf(&e.plan.Placement)
	must(e.commit(Record{Kind: RecordReserved, Name: j.id, Ranks: ranks, Nodes: e.bystanders(j.form), Until: e.plan.Start}))
	if !e.holds(j.reservation) {
		e.unreserve(j)
	}
	return j.reservation != nil
}

// earliest plans the earliest start, which is never before the victims of
// others have left.
func (e *Engine) earliest(j *job, scope placement.Scope) bool {
	if !e.selector.Earliest(e.now, j.form.shape, scope, e.candidates, &e.plan) {
		return false
	}
	for _, w := range e.plan.Placement.Workers {
		if n := e.nodeAt[w.Node.Index()]; n.lent > 0 {
			e.plan.Start = max(e.plan.Start, n.lentUntil())
		}
	}
	return true
}

// gatherAll lists the runs that a reservation for a job may be planned over.
func (e *Engine) gatherAll(j *job) {
	e.candidates = e.candidates[:0]
	large, starved, wait := e.large(j.form), e.starved(j.group), e.policy.CheckpointWait
	if large {
		wait = min(wait, justSaved) // Its many victims will not all save at once.
	}
	for _, holder := range e.holderAt {
		if holder != nil && e.mayDisplace(j, holder, large, starved) {
			e.offer(holder, e.afterSave(holder, wait))
		}
	}
}

// mayDisplace keeps reservations from becoming a way for equals to evict each
// other in turn. A large gang passes over anything smaller, whatever the
// standings; a smaller job only over groups that it leads, unless it is starved.
func (e *Engine) mayDisplace(j, holder *job, large, starved bool) bool {
	switch {
	case !holder.budgeted() || holder.state == stopping || large && holder.form.units < j.form.units:
		return true
	case !large && !holder.resumable:
		return false
	case holder.group == j.group:
		return holder.form.units < j.form.units && e.passedOver(j)
	case large && e.aboveShare(holder.group) || !large && starved:
		return true
	}
	return e.leads(j.group, holder.group)
}

func (e *Engine) unreservedScope(j *job) placement.Scope {
	return e.scopeBeside(j.form, func(r *reservation) bool { return r.job != j })
}

// scopeBeside returns where a form may reserve beside the reservations that count.
func (e *Engine) scopeBeside(f *form, counts func(*reservation) bool) placement.Scope {
	scope := e.openScope(f, false)
	for _, r := range e.reservations {
		if counts(r) {
			scope.Avoid.Union(&r.nodes)
		}
	}
	e.keepApart(scope, f, counts)
	return scope
}

// move finds other nodes for a reservation that cannot be kept, by the
// promised time if it can, however loose that makes them.
func (e *Engine) move(r *reservation) {
	if !e.reserve(r.job, r.start) && r.job.reservation != nil {
		e.unreserve(r.job)
	}
}

// hasten moves a reservation if nodes as tight as its own will be free sooner,
// as happens when runs finish early.
func (e *Engine) hasten(r *reservation) {
	j := r.job
	if r.start-e.now <= worthMoving {
		return
	}
	e.gatherAll(j)
	scope := e.unreservedScope(j)
	if j.form.leaves > 0 {
		scope.MaxLeaves = e.leavesOf(r.ranks)
	}
	if e.earliest(j, scope) && e.plan.Start+worthMoving <= r.start {
		e.promise(j)
	}
}

func (e *Engine) leavesOf(ranks []placement.Rank) int {
	leaves := make([]int, len(ranks))
	for i, rank := range ranks {
		leaves[i] = e.cluster.DomainOf(e.nodes[rank.Node].id, leafTier)
	}
	slices.Sort(leaves)
	return len(slices.Compact(leaves))
}
