package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

const (
	// A gang is large if it needs this fraction of the pool, or more.
	largeFraction = 8
	// smallReservations is how many smaller jobs hold reservations at a time.
	smallReservations = 3
	// wellUnder is the ratio below which a group's smaller jobs may reserve.
	wellUnder = 0.75
	// reserveLook is how many groups are asked for a smaller job to reserve for.
	reserveLook = 16
	// worthMoving is how much sooner a reservation must start to be moved.
	worthMoving = 10 * time.Minute
)

// reservedStart is protected time that a large gang got by reservation, in
// unit-seconds.
type reservedStart struct {
	At     time.Duration `json:"at"`
	Amount int64         `json:"amount"`
}

func (e *Engine) large(f *form) bool { return !f.small() && f.units*largeFraction >= e.capacity }

func (j *job) protectedAmount() int64 { return j.form.units * int64(j.protection()/time.Second) }

func (e *Engine) noteReservedStart(j *job) {
	if !e.large(j.form) {
		return
	}
	for g := j.group; g != nil; g = g.parent {
		g.Reserved = slices.DeleteFunc(g.Reserved, func(s reservedStart) bool { return s.At <= e.now-e.window() })
		g.Reserved = append(g.Reserved, reservedStart{e.now, j.protectedAmount()})
	}
}

// mayReserveGang applies the limit on what a group starts by reservation. It
// ignores standing, or a busy group's gang would wait for days; and it holds
// at every level, so that new groups do not renew it.
func (e *Engine) mayReserveGang(j *job) bool {
	if e.policy.ReserveLimitPercent == Off {
		return true
	}
	for g := j.group; g != nil; g = g.parent {
		var spent int64
		for _, s := range g.Reserved {
			if s.At > e.now-e.window() {
				spent += s.Amount
			}
		}
		for _, r := range e.reservations {
			if e.large(r.job.form) && r.job.group.under(g) {
				spent += r.job.protectedAmount()
			}
		}
		limit := e.books.Standing(g.id).Units * float64(e.window()/time.Second*time.Duration(e.policy.ReserveLimitPercent)/100)
		// One gang a window is allowed to any group that has a share.
		if limit == 0 || spent > 0 && float64(spent+j.protectedAmount()) > limit {
			return false
		}
	}
	return true
}

func (g *group) under(ancestor *group) bool {
	for g != nil && g != ancestor {
		g = g.parent
	}
	return g != nil
}

func (e *Engine) dueToReserve(j *job) bool {
	return j.reservation == nil && e.now-j.waitingSince >= e.policy.ReserveAfter && j.cappedBy() == nil
}

// makeReservations reserves for large gangs, longest waiting first, and then
// for a few smaller jobs of groups that are owed time.
func (e *Engine) makeReservations() {
	if e.policy.ReserveAfter == Off {
		return
	}
	e.retier()
	if e.reserveForGangs() {
		e.reserveForOwed()
	}
	e.keepReservations(false)
}

// reserveForGangs reports false if a gang is kept waiting by other reservations.
func (e *Engine) reserveForGangs() bool {
	var gangs []*job
	for _, q := range e.queues.all {
		if q.tier == tierIdle || !e.large(q.form) {
			continue
		}
		for _, l := range q.lanes {
			if j := e.head(l); e.dueToReserve(j) {
				gangs = append(gangs, j)
			}
		}
	}
	slices.SortFunc(gangs, func(a, b *job) int { return cmp.Or(cmp.Compare(a.waitingSince, b.waitingSince), byPlace(a, b)) })
	var refused []*form
	for _, j := range gangs {
		if slices.Contains(refused, j.form) || !e.dueToReserve(j) || !e.mayReserveGang(j) {
			continue
		}
		if !e.reserve(j, j.waitingSince+e.policy.ReserveAfter+tickEvery+e.policy.MaxProtection+e.policy.MaxGrace) {
			refused = append(refused, j.form)
		}
	}
	return !slices.ContainsFunc(refused, func(f *form) bool { return e.cluster.Fits(f.shape, placement.Scope{}) })
}

func (e *Engine) reserveForOwed() {
	var holders, owed []*group
	for _, r := range e.reservations {
		if !e.large(r.job.form) {
			holders = append(holders, r.job.group)
		}
	}
	if len(holders) >= smallReservations {
		return
	}
	for _, q := range e.queues.all {
		if q.tier == tierStarved {
			owed = append(owed, e.firstGroup(q))
		}
	}
	slices.SortFunc(owed, func(a, b *group) int { return e.books.Compare(a.id, b.id) })
	looked := 0
	for id := range e.queues.groups.All() {
		standing := e.books.Standing(id)
		if looked++; looked > reserveLook || !standing.Within {
			break
		}
		if g := e.groupAt[id.Index()]; standing.Ratio < wellUnder && float64(g.running) < standing.Units {
			owed = append(owed, g)
		}
	}
	for _, g := range owed {
		if len(holders) == smallReservations || slices.Contains(holders, g) {
			continue
		}
		if j := e.firstDueToReserve(g); j != nil && e.reserve(j, e.now) {
			holders = append(holders, g)
		}
	}
}

func (e *Engine) firstDueToReserve(g *group) (first *job) {
	for _, l := range g.lanes {
		if l.protection == 0 || e.large(l.form) {
			continue
		}
		if j := e.head(l); e.dueToReserve(j) && (first == nil || e.compareInGroup(j, first) < 0) {
			first = j
		}
	}
	return first
}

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
	e.promise(j)
	return true
}

func (e *Engine) promise(j *job) {
	ranks := e.cluster.RanksOf(&e.plan.Placement)
	must(e.commit(Record{Kind: RecordReserved, Name: j.id, Ranks: ranks, Until: e.plan.Start}))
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

// gatherAll lists the runs that a reservation for a job may evict.
func (e *Engine) gatherAll(j *job) {
	e.candidates = e.candidates[:0]
	large := e.large(j.form)
	for _, holder := range e.holderAt {
		if holder != nil && (large || holder.resumable || !holder.budgeted()) {
			e.offer(holder, e.now)
		}
	}
}

func (e *Engine) unreservedScope(j *job) placement.Scope {
	scope := e.openScope(j.form, false)
	for _, r := range e.reservations {
		if r.job != j {
			scope.Avoid.Union(&r.nodes)
		}
	}
	return scope
}

// move finds other nodes for a reservation that cannot be kept, by the
// promised time if it can, however loose that makes them.
func (e *Engine) move(r *reservation) {
	if !e.reserve(r.job, r.start) {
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
		scope.MaxLeaves = e.leavesOf(r.members)
	}
	if e.earliest(j, scope) && e.plan.Start+worthMoving <= r.start {
		e.promise(j)
	}
}

func (e *Engine) leavesOf(nodes []*node) int {
	leaves := make([]int, len(nodes))
	for i, n := range nodes {
		leaves[i] = e.cluster.DomainOf(n.id, topology.TierName(0))
	}
	slices.Sort(leaves)
	return len(slices.Compact(leaves))
}
