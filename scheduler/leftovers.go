package scheduler

// fillLeftovers starts unbudgeted gangs on room that nothing else wants, however
// scattered: for them, locality is not worth idle nodes.
func (e *Engine) fillLeftovers() {
	loosely := func(q *queue) taker {
		t := taker{class: q.class, tier: tierIdle}
		t.patient = false
		return t
	}
	for {
		j := e.firstIdle(func(q *queue) bool { return q.patient && e.findFree(loosely(q)) })
		if j == nil || !e.try(j, loosely(j.pile.lane.queue)) {
			return
		}
	}
}

// firstIdle returns the unbudgeted job whose turn it is, among some queues.
func (e *Engine) firstIdle(wanted func(*queue) bool) (first *job) {
	e.retier()
	for _, q := range e.queues.all {
		if q.tier != tierIdle || !wanted(q) {
			continue
		}
		if j := e.head(q.idle.items[0]); j.cappedBy() == nil && (first == nil || e.compareTurns(turn{j, tierIdle}, turn{first, tierIdle}) < 0) {
			first = j
		}
	}
	return first
}
