package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
)

// reservation promises nodes to a waiting job. What makes the promise safe is
// that every run in its way, now or later, can be evicted and gone by start.
type reservation struct {
	job        *job
	ranks      []placement.Rank
	bystanders []string // The other nodes of its exclusive domains.
	start      time.Duration

	members []*node
	nodes   placement.NodeSet
	next    time.Duration // When it next needs attention,
	stirred bool          // unless its nodes' runs change first.
}

func (e *Engine) applyReserve(j *job, ranks []placement.Rank, bystanders []string, start time.Duration) error {
	places := slices.Clip(ranks)
	for _, name := range bystanders {
		places = append(places, placement.Rank{Node: name})
	}
	nodes, err := e.nodesOf(places)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if n.reservation != nil && n.reservation.job != j {
			return fmt.Errorf("node %q is reserved for job %q", n.Name, n.reservation.job.id)
		}
	}
	if j.reservation != nil {
		e.dropReservation(j)
	}
	r := &reservation{job: j, ranks: ranks, bystanders: bystanders, start: start, members: nodes, next: Never, stirred: true}
	for _, n := range nodes {
		n.reservation = r
		r.nodes.Add(n.id)
		e.publisher.node(n)
	}
	j.reservation = r
	i, _ := slices.BinarySearchFunc(e.reservations, r, func(a, b *reservation) int {
		return cmp.Or(cmp.Compare(a.start, b.start), byPlace(a.job, b.job))
	})
	e.reservations = slices.Insert(e.reservations, i, r)
	e.add(j.group, load{held: j.form.units})
	e.unparkAbove(j.group)
	e.publisher.job(j)
	return nil
}

func (e *Engine) dropReservation(j *job) {
	for _, n := range j.reservation.members {
		n.reservation = nil
		e.roomier.add(n)
		e.publisher.node(n)
	}
	e.reservations = without(e.reservations, j.reservation)
	j.reservation = nil
	e.add(j.group, load{held: -j.form.units})
	e.publisher.job(j)
}

func (e *Engine) unreserve(j *job) { must(e.commit(Record{Kind: RecordUnreserved, Name: j.id})) }

// keepReservations moves reservations that can no longer be kept, brings
// forward those that can start sooner, and honours those that fall due.
func (e *Engine) keepReservations(tick bool) {
	upset := e.promisesUpset
	e.promisesUpset = false
	if upset || tick {
		for _, r := range slices.Clone(e.reservations) {
			if upset && !e.holds(r) {
				e.move(r)
			} else if tick {
				e.hasten(r)
			}
		}
	}
	for i := 0; i < len(e.reservations); i++ {
		if r := e.reservations[i]; (r.stirred || r.next <= e.now) && e.honour(r) {
			i = -1 // The list has changed.
		}
	}
}

// holds reports whether a reservation can still be kept, and plans how.
func (e *Engine) holds(r *reservation) bool {
	if slices.ContainsFunc(r.ranks, func(rank placement.Rank) bool { return e.nodes[rank.Node].State != Healthy }) {
		return false
	}
	plan := func(evictFrom time.Duration) bool {
		e.candidates = e.candidates[:0]
		for j := range e.inTheWay(r) {
			e.offer(j, evictFrom)
		}
		return e.selector.Plan(max(r.start, e.now), r.job.form.shape, placement.Scope{Only: &r.nodes}, e.candidates, &e.plan)
	}
	// Room that another job's victim has lent is no use if it comes too late.
	mark := e.cluster.Mark()
	for j := range e.inTheWay(r) {
		if j.run.lent && j.exitBy() > r.start {
			e.occupyLent(j)
		}
	}
	onTime := plan(e.now)
	must(e.cluster.Undo(mark))
	// If the caller came late, it is better to start late than to move.
	return onTime || plan(-Never)
}

// occupyLent takes, for a what-if, the room of a run that has lent it, less the
// GPUs that claims have.
func (e *Engine) occupyLent(j *job) {
	for _, rank := range j.run.ranks {
		n := e.nodes[rank.Node]
		status, _ := e.cluster.Status(n.id)
		held, each := status.Held, j.form.request.Roles[rank.Role].Each
		gpus := status.HeldGPUs | rank.GPUs&^status.TakenGPUs
		held.GPUs += gpus.Len() - status.HeldGPUs.Len()
		held.MilliCPU, held.Memory = held.MilliCPU+each.MilliCPU, held.Memory+each.Memory
		_ = e.cluster.SetHeld(n.id, held, gpus) // Refused only past its limits, and then the room looks free.
	}
}

// inTheWay yields, once each, the runs on a reservation's nodes and those that
// may have a domain there to themselves.
func (e *Engine) inTheWay(r *reservation) iter.Seq[*job] {
	reserved := func(n *node) bool { return n.reservation == r }
	return func(yield func(*job) bool) {
		for _, n := range r.members {
			for _, j := range n.jobs {
				if !j.form.exclusive() && j.run.nodes[slices.IndexFunc(j.run.nodes, reserved)] == n && !yield(j) {
					return
				}
			}
		}
		for _, j := range e.exclusives {
			if !yield(j) {
				return
			}
		}
	}
}

// offer lists a run by the time at which it could be gone, were it evicted as
// soon as allowed and no sooner than notBefore.
func (e *Engine) offer(j *job, notBefore time.Duration) {
	r := j.run
	gone := max(notBefore, r.protectedUntil, r.retryAt) + j.grace
	switch {
	case r.lent || r.overdue:
		return
	case j.state == starting:
		gone = r.startBy + j.protection() + j.grace
	case j.state == stopping:
		gone = j.exitBy()
	}
	e.candidates = append(e.candidates, preempt.Candidate{Run: r.allocation, Cost: e.price(j, e.now), ProtectedUntil: gone})
}

// honour evicts each run in a reservation's way when just its grace is left,
// and claims the room with the last, or as soon as it is free. It reports whether the reservation is gone.
func (e *Engine) honour(r *reservation) bool {
	r.stirred, r.next = false, r.start
	e.plan.Victims = e.plan.Victims[:0]
	if f := r.job.form; f.gpus <= e.cluster.FreeGPUs() &&
		e.cluster.Find(f.shape, placement.Scope{Only: &r.nodes}, &e.plan.Placement) && !e.putsOff(r.job) {
		e.admit(r.job, CauseReservation, CauseReservation)
		return true
	}
	for j := range e.inTheWay(r) {
		r.next = min(r.next, r.start-j.grace)
	}
	if r.next > e.now {
		return false
	}
	if !e.holds(r) {
		e.move(r)
		return true
	}
	r.next = Never
	var due []*job
	for _, allocation := range e.plan.Victims {
		switch victim := e.holderAt[allocation.Index()]; {
		case victim.state == stopping:
		case victim.state == starting && r.start-victim.grace <= e.now:
			e.unclaim(victim) // It is too late for it to run first.
			return true
		case r.start-victim.grace <= e.now:
			due = append(due, victim)
		default:
			r.next = min(r.next, r.start-victim.grace)
		}
	}
	if r.next == Never {
		e.admit(r.job, CauseReservation, CauseReservation)
		return true
	}
	for _, victim := range due {
		e.evictFor(victim, CauseReservation, r.job)
	}
	return false
}
