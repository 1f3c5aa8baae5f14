package scheduler

import "cmp"

// firstLane returns the lane whose turn it is in a queue.
func (e *Engine) firstLane(q *queue) *lane {
	if q.tier == tierIdle {
		return q.idle.items[0]
	}
	// The first of all groups is in most queues, whose own lines are then spared
	// catching up with each charge.
	id, _ := e.queues.groups.First()
	if l := q.lanes[e.groupAt[id.Index()]]; l != nil {
		return l
	}
	id, _ = q.line.First()
	return q.lanes[e.groupAt[id.Index()]]
}

// head returns the job whose turn it is in a lane.
func (e *Engine) head(l *lane) *job {
	first := l.piles[0].jobs.items[0]
	for _, p := range l.piles[1:] {
		if j := p.jobs.items[0]; e.compareInGroup(j, first) < 0 {
			first = j
		}
	}
	return first
}

// turn is a job and the tier in which it waits.
type turn struct {
	job  *job
	tier tier
}

// compareTurns is the order in which waiting jobs are served.
func (e *Engine) compareTurns(a, b turn) int {
	ga, gb := a.job.group, b.job.group
	switch {
	case a.tier != b.tier:
		return cmp.Compare(a.tier, b.tier)
	case ga == gb:
		return e.compareInGroup(a.job, b.job)
	case a.tier == tierIdle:
		return cmp.Or(cmp.Compare(ga.unbudgeted, gb.unbudgeted), byPlace(a.job, b.job))
	}
	return e.books.Compare(ga.id, gb.id)
}

// compareInGroup lets owners take turns by their usage. Among one owner's jobs
// the oldest goes first, except that small, long ones let the others pass.
func (e *Engine) compareInGroup(a, b *job) int {
	if a.owner != b.owner {
		return cmp.Or(
			cmp.Compare(e.ownerUsage(a.owner), e.ownerUsage(b.owner)),
			cmp.Compare(a.owner.waiting, b.owner.waiting),
			byPlace(a, b),
		)
	}
	if long := a.smallAndLong(); long != b.smallAndLong() {
		if long {
			return +1
		}
		return -1
	}
	return byPlace(a, b)
}
