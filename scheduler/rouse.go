package scheduler

import (
	"slices"

	"github.com/allot-sched/allot/topology"
)

var leafTier = topology.TierName(0)

// sleep is what a queue remembers of its last failure, so that it searches again
// only when the nodes that have changed since could make up for it.
type sleep struct {
	tried *group // Nil while it is awake.
	// lacked is how many workers' worth of room it was short of, at least, and
	// lacks is no more than it still is.
	lacked, lacks int
	hopes         []*node // Where room has turned up since.
}

func (s *sleep) wake() { s.tried = nil }

func (q *queue) rest(tried *group, lacked int) {
	// Room for different roles, or in exclusive domains, does not add up.
	if lacked < 1 || len(q.form.request.Roles) > 1 || q.form.exclusive() {
		lacked = 1
	}
	q.tried, q.lacked, q.lacks, q.hopes = tried, lacked, lacked, q.hopes[:0]
}

func (q *queue) lastTaker() taker { return taker{class: q.class, group: q.tried, tier: q.tier} }

// rouse tells sleeping queues of the room that has turned up on nodes.
func (e *Engine) rouse() {
	for _, n := range e.roomier.take() {
		if n.State != Healthy {
			continue
		}
		free := e.cluster.FreeGPUsOn(n.id)
		for _, q := range e.queues.all {
			if q.tried == nil || q.form.leastGPUs > free && (q.tier == tierIdle || q.form.leastGPUs > free+n.exposedGPUs) {
				continue
			}
			if room := e.roomOn(n, q.lastTaker()); room > 0 {
				q.lacks -= room
				if !slices.Contains(q.hopes, n) {
					q.hopes = append(q.hopes, n)
				}
			}
		}
	}
}

// awake reports whether a queue is worth a search. Room that has turned up is
// counted again first, since a job ahead has usually taken it.
func (e *Engine) awake(q *queue) bool {
	if q.tried == nil {
		return true
	}
	if q.lacks > 0 {
		return false
	}
	t, hopes := q.lastTaker(), q.hopes[:0]
	q.lacks = q.lacked
	for _, n := range q.hopes {
		room := 0
		if q.lacks <= 0 {
			hopes = append(hopes, n) // It may serve the next job.
			continue
		}
		if !n.removed {
			room = e.roomOn(n, t)
		}
		// A gang that must lie in one leaf is a node short in many of them, so
		// only a leaf that has enough counts.
		if room > 0 && n.leaf >= 0 && e.oneLeaf(t) {
			if room = 0; e.roomInLeaf(n.leaf, t)*len(t.form.request.Roles) >= t.form.workers {
				room = q.lacked
			}
		}
		if room > 0 {
			q.lacks, hopes = q.lacks-room, append(hopes, n)
		}
	}
	q.hopes = hopes
	return q.lacks <= 0
}

func (e *Engine) oneLeaf(t taker) bool {
	return !t.form.small() && (t.patient && t.form.leaves == 1 || t.form.request.Within == leafTier)
}

func (e *Engine) roomInLeaf(leaf int, t taker) (room int) {
	domain := e.tree.Domains(0)[leaf]
	for _, n := range e.inTree[domain.Start:domain.End] {
		if n != nil {
			room += e.roomOn(n, t)
		}
	}
	return room
}

// roomOn returns how many of a taker's workers a node could hold.
func (e *Engine) roomOn(n *node, t taker) int {
	gpus := e.cluster.FreeGPUsOn(n.id)
	if gpus+n.exposedGPUs < t.form.leastGPUs || e.fenced(n, t) {
		return 0
	}
	e.leaving = e.leaving[:0]
	for _, j := range n.jobs {
		if j.run.exposed && e.mayTake(t, j) {
			e.leaving, gpus = append(e.leaving, j.run.allocation), gpus+j.form.gpus
		}
	}
	if gpus < t.form.leastGPUs {
		return 0
	}
	return e.cluster.Room(t.form.shape, n.id, e.leaving)
}
