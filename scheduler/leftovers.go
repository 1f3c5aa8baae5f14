package scheduler

import "slices"

// fillLeftovers starts unbudgeted gangs on room that nothing else wants, however
// scattered: for them, locality is not worth idle nodes.
func (e *Engine) fillLeftovers() {
	mayFit := func(q *queue) bool { return q.patient && q.form.gpus <= e.cluster.FreeGPUs() }
	startLoosely := func(head turn) bool {
		t := taker{class: head.job.pile.lane.queue.class, tier: tierIdle}
		t.patient = false
		return e.try(head.job, t)
	}
	for started := true; started; {
		started = slices.ContainsFunc(e.lineUpIdle(mayFit), startLoosely)
	}
}

// lineUpIdle returns the heads of some unbudgeted queues, in order, less those
// that a cap holds back.
func (e *Engine) lineUpIdle(wanted func(*queue) bool) []turn {
	e.retier()
	turns := e.turns[:0]
	for _, q := range e.queues.all {
		if q.tier != tierIdle || !wanted(q) {
			continue
		}
		if j := e.head(q.idle.items[0]); j.cappedBy() == nil {
			turns = append(turns, turn{j, tierIdle})
		}
	}
	slices.SortFunc(turns, e.compareTurns)
	e.turns = turns
	return turns
}
