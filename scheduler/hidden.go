package scheduler

// hiddenLook is how many waiting groups, and how many running ones, serveHidden compares.
const hiddenLook = 64

// serveHidden tries jobs that sleep behind a head with fewer victims than they
// have. That is rare: a group may lead its sibling by the margin while the one
// before it, from another branch, does not.
func (e *Engine) serveHidden() {
	running := e.exposed.groups[:min(len(e.exposed.groups), hiddenLook)]
	if len(running) == 0 {
		return
	}
	looked, served := 0, false
	for id := range e.queues.groups.All() {
		if looked++; looked > hiddenLook {
			break
		}
		served = e.serveHiddenIn(e.groupAt[id.Index()], running) || served
	}
	if served {
		e.serve(tierFair)
	}
}

func (e *Engine) serveHiddenIn(g *group, running []*group) bool {
	for _, l := range g.lanes {
		if l.queue == nil || l.tier != tierFair || l.queue.tried == nil || e.reach(g, running)&^e.reach(l.queue.tried, running) == 0 {
			continue
		}
		if j := e.head(l); j.cappedBy() == nil && e.try(j, taker{class: l.class, group: g, tier: tierFair}) {
			return true
		}
	}
	return false
}

// reach has a bit for each of the running groups that a group leads, at this tick.
func (e *Engine) reach(g *group, running []*group) uint64 {
	if g.reachTick != e.ticks {
		g.reachTick, g.reach = e.ticks, 0
		for i, victim := range running {
			if e.leads(g, victim) {
				g.reach |= 1 << i
			}
		}
	}
	return g.reach
}
