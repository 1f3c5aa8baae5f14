package scheduler

import (
	"slices"

	"github.com/allot-sched/allot/placement"
)

// inspectNodes stops what must stop whatever the budgets say, and reports
// unhealthy nodes that have emptied.
func (e *Engine) inspectNodes() {
	for len(e.toInspect.items) > 0 {
		for _, n := range e.toInspect.take() {
			for _, j := range slices.SortedFunc(slices.Values(n.jobs), byPlace) {
				e.inspect(n, j)
			}
			if n.State == Unhealthy && len(n.jobs) == 0 && !n.Drained {
				must(e.commit(Record{Kind: RecordDrained, Name: n.Name}))
				e.decisions = append(e.decisions, Decision{Action: Drained, Node: n.Name})
			}
		}
	}
}

func (e *Engine) inspect(n *node, j *job) {
	switch j.state {
	case starting:
		if n.State != Healthy || !e.stillSuits(n, j) {
			e.unclaim(j)
		}
	case stopping:
		if !j.run.overdue && j.exitBy()+exitSlack <= e.now {
			e.dropClaimsOn(j)
			must(e.commit(Record{Kind: recordOverdue, Name: j.id, Attempt: int(j.attempt)}))
		}
	case running:
		switch {
		case j.run.retryAt > e.now:
		case j.cancelled:
			e.evict(j, CauseCancelled, "")
		case n.State == Down:
			e.evict(j, CauseNodeDown, "")
		case n.State == Unhealthy && j.run.protectedUntil <= e.now:
			e.evict(j, CauseDrain, "")
		}
	}
}

// stillSuits reports whether a node could still take its part of a claim, whatever
// has changed about its labels, its GPUs or what others hold.
func (e *Engine) stillSuits(n *node, j *job) bool {
	workers := 0
	for _, gpus := range j.rolesOn(n) {
		if workers++; gpus&(n.BadGPUs|n.HeldGPUs) != 0 {
			return false
		}
	}
	if len(j.form.request.Roles) > 1 {
		workers = 1 // Room is counted for one role at a time.
	}
	return j.form.exclusive() || e.cluster.Room(j.form.shape, n.id, []placement.Allocation{j.run.allocation}) >= workers
}
