package scheduler

import (
	"slices"
	"time"
)

// tickEvery is how often sleeping queues are tried again although no node has
// changed: standings drift, and waits grow long enough to reserve.
const tickEvery = 5 * time.Minute

// Schedule decides what should happen now. Call it after each batch of events,
// and again at the time that it returns, which may be [Never]. It costs little
// when nothing has changed. The next call reuses the slice.
func (e *Engine) Schedule() (decisions []Decision, wake time.Duration) {
	clear(e.decisions)
	e.decisions = e.decisions[:0]
	tick := e.now >= e.nextTick
	if tick {
		e.tick()
	}

	e.inspectNodes()
	e.launchClaims()
	e.keepReservations(tick)
	e.serve(tierFair)
	if tick {
		e.serveHidden()
		e.makeReservations()
	}
	e.settleGroups()
	if e.stirred || len(e.roomier.items) > 0 {
		e.tendHeadroom()
		e.serve(tierIdle)
		e.fillLeftovers()
	}
	e.inspectNodes() // A dropped claim may have emptied a sick node.
	e.assessNeeds()

	return e.decisions, e.wake()
}

func (e *Engine) tick() {
	e.nextTick = floor(e.now, tickEvery) + tickEvery
	e.ticks++
	e.stirred, e.claimsStirred = true, true
	for _, q := range e.queues.all {
		q.wake()
	}
	for _, g := range e.groupAt {
		if g != nil && (g.Needy || len(g.lanes) > 0) {
			e.toAssess.add(g)
			e.toSettle.add(g)
			if g.Needy || g.ExpressPause > e.now-expressPause {
				e.toRetier.add(g)
				e.publisher.group(g)
			}
		}
	}
	e.rankExposed()
}

func (e *Engine) wake() time.Duration {
	wake := Never
	if e.waiting > 0 {
		// Something in this cycle may have asked for another look at once.
		wake = max(e.nextTick, e.now+time.Millisecond)
	}
	if len(e.timers.items) > 0 {
		wake = min(wake, e.timers.items[0].due)
	}
	for _, r := range e.reservations {
		wake = min(wake, r.next)
	}
	return min(wake, e.nextShares)
}

// serve starts jobs of the tiers up to last, in order, until every queue of
// those tiers sleeps. A job that cannot start holds up nobody; reservations
// look after those that are passed too often.
func (e *Engine) serve(last tier) {
	for e.stirred || len(e.roomier.items)+len(e.toRetier.items) > 0 {
		e.retier()
		e.rouse()
		if !slices.ContainsFunc(e.lineUp(last), e.serveHead) {
			e.stirred = last != tierIdle // The later tiers have yet to look.
			return
		}
		e.stirred = true
	}
}

// lineUp returns the heads of the queues that are awake, in order.
func (e *Engine) lineUp(last tier) []turn {
	turns := e.turns[:0]
	for _, q := range e.queues.all {
		if q.tier <= last && e.awake(q) {
			turns = append(turns, turn{e.head(e.firstLane(q)), q.tier})
		}
	}
	slices.SortFunc(turns, e.compareTurns)
	e.turns = turns
	return turns
}

// serveHead reports whether the queues have changed. If not, the job's sleeps.
func (e *Engine) serveHead(t turn) bool {
	j, l := t.job, t.job.pile.lane
	who := taker{class: l.class, group: j.group, tier: t.tier}
	if capped := j.cappedBy(); capped != nil {
		if e.yieldUnderCap(j, who, capped) {
			e.park(l, capped)
			return true
		}
	} else if e.try(j, who) {
		return true
	}
	l.queue.rest(j.group, e.plan.Short)
	return false
}

// try starts a job on free room, or else claims room from victims.
func (e *Engine) try(j *job, t taker) bool {
	if !e.findRoom(t) || e.putsOff(j) {
		return false
	}
	var route Cause
	if t.tier <= tierPaused {
		route = CauseExpress
	}
	e.admit(j, t.cause(e), route)
	return true
}

func (e *Engine) findRoom(t taker) bool {
	return e.findFree(t) || t.tier != tierIdle && e.findVictims(t)
}

// findFree plans a start without evictions, at once if that is possible.
func (e *Engine) findFree(t taker) bool {
	e.plan.Victims, e.plan.Short = e.plan.Victims[:0], 1
	f := t.form
	if f.gpus > e.cluster.FreeGPUs() {
		e.plan.Short = f.shortfall(e.cluster.FreeGPUs())
		return false
	}
	scope := e.scope(t, e.now)
	if e.fences.lent.Len() == 0 {
		return e.cluster.Find(f.shape, scope, &e.plan.Placement)
	}
	if e.cluster.Find(f.shape, e.withoutLent(scope), &e.plan.Placement) {
		return true
	}
	// Unbudgeted work would only be in the way of the next budgeted job.
	return t.tier != tierIdle && e.cluster.Find(f.shape, e.scope(t, e.now), &e.plan.Placement) && e.inTime(t)
}
