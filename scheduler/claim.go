package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
)

// A victim keeps its resources until its exit is confirmed, but it lends them
// at once: the cluster shows them as free, or as taken by a claim. So nobody is
// evicted for room that is already on its way. A claim becomes a run when
// nothing that has lent room to it is left.

// admit starts a job on the planned placement, or claims that and evicts the
// planned victims.
func (e *Engine) admit(j *job, cause, route Cause) {
	ranks := e.cluster.RanksOf(&e.plan.Placement)
	startBy, empty := e.plannedStart()
	if empty {
		e.start(j, ranks, route)
		return
	}
	if route == CauseReservation {
		// Its plan avoids lent room that would come late.
		startBy = min(startBy, max(j.reservation.start, e.victimsGone()))
	}
	record := Record{Kind: RecordClaimed, Name: j.id, Ranks: ranks, Until: startBy, Route: route}
	for _, allocation := range e.plan.Victims {
		victim := e.holderAt[allocation.Index()]
		record.Victims = append(record.Victims, victim.id)
		if victim.state == running {
			e.evictFor(victim, cause, j)
		}
	}
	must(e.commit(record))
	if e.ready(j) {
		e.start(j, ranks, route)
	}
}

// plannedStart returns when the plan's room should be empty, and whether it is
// sure to be so already.
func (e *Engine) plannedStart() (at time.Duration, empty bool) {
	at, empty = e.victimsGone(), len(e.plan.Victims) == 0
	for _, w := range e.plan.Placement.Workers {
		if n := e.nodeAt[w.Node.Index()]; n.lent > 0 {
			at, empty = max(at, n.lentUntil()), false
		}
	}
	return at, empty
}

func (e *Engine) victimsGone() time.Duration {
	at := e.now
	for _, allocation := range e.plan.Victims {
		if victim := e.holderAt[allocation.Index()]; victim.state == stopping {
			at = max(at, victim.exitBy())
		} else {
			at = max(at, e.now+victim.grace)
		}
	}
	return at
}

func (e *Engine) start(j *job, ranks []placement.Rank, route Cause) {
	attempt, until := int(j.attempt)+1, e.now+j.protection()
	must(e.commit(Record{Kind: RecordStarted, Name: j.id, Attempt: attempt, Ranks: ranks, Until: until, Route: route}))
	e.decisions = append(e.decisions, Decision{Action: Start, Job: j.id, Attempt: attempt, Ranks: ranks, ProtectedUntil: until})
}

// evictFor evicts a victim to make room for a job.
func (e *Engine) evictFor(victim *job, cause Cause, j *job) {
	if !victim.budgeted() {
		cause = CauseUnbudgeted
	}
	e.evict(victim, cause, j.id)
}

func (e *Engine) evict(j *job, cause Cause, heir string) {
	must(e.commit(Record{Kind: RecordEvicted, Name: j.id, Attempt: int(j.attempt), Cause: cause, For: heir}))
	e.decisions = append(e.decisions, Decision{
		Action: Evict, Job: j.id, Attempt: int(j.attempt), Ranks: j.run.ranks, Cause: cause, Grace: j.grace, For: heir,
	})
}

func (e *Engine) unclaim(j *job) { must(e.commit(Record{Kind: RecordUnclaimed, Name: j.id})) }

func (e *Engine) applyClaim(j *job, record *Record) error {
	victims := make([]*job, len(record.Victims))
	for i, id := range record.Victims {
		v := e.jobs[id]
		if v == nil || v.state != stopping || v.run.lent || slices.Contains(victims, v) {
			return fmt.Errorf("job %q has no room to lend to %q", id, j.id)
		}
		victims[i] = v
	}
	for _, v := range victims {
		e.leave(v)
		e.release(v)
		v.run.lent = true
		e.enter(v)
	}
	r, err := e.newRun(j, record.Ranks)
	if err != nil {
		for _, v := range victims {
			e.takeBack(v)
		}
		return err
	}
	e.dequeue(j)
	j.state, j.run = starting, r
	r.victims, r.startBy, r.route = victims, record.Until, record.Route
	// Charging now keeps a burst of evictions from outrunning the books.
	e.charge(j, e.now, e.now+j.protection())
	e.enter(j)
	e.claims = append(e.claims, j)
	return nil
}

// launchClaims starts the claims whose room has emptied.
func (e *Engine) launchClaims() {
	if !e.claimsStirred {
		return
	}
	e.claimsStirred = false
	for i := 0; i < len(e.claims); {
		switch j := e.claims[i]; {
		case !e.ready(j):
			i++
		case e.breaksPromise(j):
			e.unclaim(j)
		default:
			e.start(j, j.run.ranks, j.run.route)
		}
	}
}

// breaksPromise reports whether a claim has been held up for so long that its
// run would outlast a reservation of its nodes.
func (e *Engine) breaksPromise(j *job) bool {
	return e.now > j.run.startBy && slices.ContainsFunc(j.run.nodes, func(n *node) bool {
		return n.reservation != nil && n.reservation.start < e.now+j.protection()+j.grace
	})
}

// ready reports whether a claim's room is really empty.
func (e *Engine) ready(j *job) bool {
	return len(j.run.victims) == 0 && !slices.ContainsFunc(j.run.nodes, func(n *node) bool {
		return n.lent > 0 && e.crowded(n, j)
	})
}

// crowded reports whether the runs that have lent their room on a node are in
// a claim's way. Other claims are not: they are not there yet.
func (e *Engine) crowded(n *node, j *job) bool {
	free := e.cluster.Free(n.id)
	cpu, memory, named := free.MilliCPU, free.Memory, map[string]int64{}
	for _, other := range n.jobs {
		sign := int64(1)
		switch {
		case other.run.lent:
			sign = -1
		case other.state != starting || other == j:
			continue
		}
		for role := range other.rolesOn(n) {
			if sign < 0 && role.WholeNode {
				return true
			}
			cpu, memory = cpu+sign*role.Each.MilliCPU, memory+sign*role.Each.Memory
			for name, amount := range role.Each.Named {
				named[name] += sign * amount
			}
		}
	}
	for role, gpus := range j.rolesOn(n) {
		if role.WholeNode || gpus&n.lentGPUs() != 0 || role.Each.MilliCPU > 0 && cpu < 0 || role.Each.Memory > 0 && memory < 0 {
			return true
		}
		for name := range role.Each.Named {
			if free.Named[name]+named[name] < 0 {
				return true
			}
		}
	}
	return false
}

// rolesOn yields the role and the GPUs of each rank that a job has on a node.
func (j *job) rolesOn(n *node) func(yield func(*placement.Role, placement.GPUSet) bool) {
	return func(yield func(*placement.Role, placement.GPUSet) bool) {
		for _, rank := range j.run.ranks {
			if rank.Node == n.Name && !yield(&j.form.request.Roles[rank.Role], rank.GPUs) {
				return
			}
		}
	}
}

func (n *node) lentGPUs() (lent placement.GPUSet) {
	for _, j := range n.jobs {
		if j.run.lent {
			for _, gpus := range j.rolesOn(n) {
				lent |= gpus
			}
		}
	}
	return lent
}

// lentUntil is when the last run that has lent room on the node should be gone.
func (n *node) lentUntil() time.Duration {
	until := -Never
	for _, j := range n.jobs {
		if j.run.lent {
			until = max(until, j.exitBy())
		}
	}
	return until
}

func (e *Engine) countLent(n *node, d int) {
	if n.lent += d; n.lent > 0 {
		e.fences.lent.Add(n.id)
	} else {
		e.fences.lent.Remove(n.id)
	}
}

func (e *Engine) forgetVictim(victim *job) {
	for _, j := range e.claims {
		j.run.victims = without(j.run.victims, victim)
	}
	e.claimsStirred = true
}

// dropClaimsOn drops the claims that count on a victim's exit.
func (e *Engine) dropClaimsOn(victim *job) {
	if !victim.run.lent {
		return
	}
	for _, j := range slices.Clone(e.claims) {
		shares := slices.ContainsFunc(j.run.nodes, func(n *node) bool { return slices.Contains(n.jobs, victim) })
		if shares || slices.Contains(j.run.victims, victim) {
			e.unclaim(j)
		}
	}
}

// takeBack returns its room to a victim that is not leaving after all. If
// others hold that room by now it stays lent, which still keeps claims off it.
func (e *Engine) takeBack(j *job) {
	e.leave(j)
	if j.run.lent {
		if allocation, err := e.cluster.Adopt(j.form.shape, j.run.ranks); err == nil {
			e.holderAt = setAt(e.holderAt, allocation.Index(), j)
			j.run.allocation, j.run.lent = allocation, false
		}
	}
	e.enter(j)
	e.promisesUpset = true
	e.rethink()
}
