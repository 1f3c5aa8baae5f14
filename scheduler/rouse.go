package scheduler

import "github.com/allot-sched/allot/topology"

var leafTier = topology.TierName(0)

// rouse credits sleeping queues with the room that has turned up on nodes.
func (e *Engine) rouse() {
	for _, n := range e.roomier.take() {
		if n.State != Healthy || n.removed {
			continue
		}
		free := e.cluster.FreeGPUsOn(n.id)
		for _, q := range e.queues.all {
			if q.short > 0 && (q.form.leastGPUs <= free || q.tier != tierIdle && q.form.leastGPUs <= free+n.exposedGPUs) {
				e.credit(q, n)
			}
		}
	}
}

func (e *Engine) credit(q *queue, n *node) {
	t := taker{class: q.class, group: q.tried, tier: q.tier}
	room := e.roomOn(n, t)
	if room == 0 {
		return
	}
	// A gang that must lie in one leaf is usually a node short in many of them,
	// so it is woken only by a leaf that has enough.
	if leaf := e.leafOf(n); leaf != nil && e.oneLeaf(t) {
		room = 0
		for _, peer := range leaf {
			if peer != nil {
				room += e.roomOn(peer, t)
			}
		}
		if room*len(t.form.request.Roles) >= t.form.workers {
			q.short = 0
		}
		return
	}
	q.short -= room
}

func (e *Engine) oneLeaf(t taker) bool {
	return !t.form.small() && (t.patient && t.form.leaves == 1 || t.form.request.Within == leafTier)
}

// leafOf returns the nodes of a node's leaf, with nil for those not in the pool.
func (e *Engine) leafOf(n *node) []*node {
	if n.leaf < 0 {
		return nil
	}
	leaf := e.tree.Domains(0)[n.leaf]
	return e.inTree[leaf.Start:leaf.End]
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
