package scheduler

import "slices"

// inspectNodes stops what must stop whatever the budgets say, and reports
// unhealthy nodes that have emptied.
func (e *Engine) inspectNodes() {
	for len(e.toInspect.items) > 0 {
		for _, n := range e.toInspect.take() {
			for _, j := range slices.SortedFunc(slices.Values(n.jobs), byPlace) {
				e.inspect(n, j)
			}
			if n.State == Unhealthy && len(n.jobs) == 0 && !n.Drained && !n.removed {
				must(e.commit(Record{Kind: RecordDrained, Name: n.Name}))
				e.decisions = append(e.decisions, Decision{Action: Drained, Node: n.Name})
			}
		}
	}
}

func (e *Engine) inspect(n *node, j *job) {
	switch j.state {
	case starting:
		if n.State != Healthy || n.withholds(j) {
			e.unclaim(j)
		}
	case stopping:
		if !j.run.overdue && j.exitBy()+exitSlack <= e.now {
			e.dropClaimsOn(j)
			must(e.commit(Record{Kind: RecordOverdue, Name: j.id, Attempt: int(j.attempt)}))
		}
	case running:
		switch {
		case j.run.retryAt > e.now:
		case j.cancelled:
			e.evict(j, Cancelled, "")
		case n.State == Down:
			e.evict(j, NodeDown, "")
		case n.State == Unhealthy && j.run.protectedUntil <= e.now:
			e.evict(j, Drain, "")
		}
	}
}

// withholds reports whether a claim has a GPU that has since gone bad, or been
// taken by others.
func (n *node) withholds(j *job) bool {
	for _, gpus := range j.rolesOn(n) {
		if gpus&(n.BadGPUs|n.HeldGPUs) != 0 {
			return true
		}
	}
	return false
}
