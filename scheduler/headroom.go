package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

const (
	nodesPerHeadroom = 128
	// headroomLasts is how long after the last debug job the headroom is kept.
	headroomLasts = 24 * time.Hour
)

func (e *Engine) noteExpressStart() { e.expressUntil = e.now + headroomLasts }

// headroom returns the nodes that only debug jobs may start on: the last
// healthy ones in tree order, where they break up the fewest leaves.
func (e *Engine) headroom() *placement.NodeSet {
	f := &e.fences
	if kept := e.now < e.expressUntil; kept != f.headroomKept {
		f.headroomKept = kept
		f.version++
	}
	if f.headroomVersion == f.version {
		return &f.headroom
	}
	f.headroomVersion = f.version
	for id := range f.headroom.All() {
		e.publishNodeID(id)
	}
	f.headroom.Clear()
	want := cmp.Or(e.policy.HeadroomNodes, len(e.nodes)/nodesPerHeadroom)
	if !f.headroomKept || want <= 0 {
		return &f.headroom
	}
	suits := func(n *node) bool { return n != nil && n.units > 0 && len(n.Taints) == 0 }
	keep := func(n *node) {
		if suits(n) {
			f.headroom.Add(n.id)
			e.publisher.node(n)
		}
	}
	for i := len(e.inTree) - 1; i >= 0 && f.headroom.Len() < want; i-- {
		keep(e.inTree[i])
	}
	if more := want - f.headroom.Len(); more > 0 {
		var last []*node // By name, descending.
		for _, n := range slices.Backward(e.nodeAt) {
			if !suits(n) || f.headroom.Has(n.id) || len(last) == more && topology.CompareNames(n.Name, last[more-1].Name) < 0 {
				continue
			}
			i, _ := slices.BinarySearchFunc(last, n, func(a, b *node) int { return topology.CompareNames(b.Name, a.Name) })
			last = slices.Insert(last, i, n)[:min(len(last)+1, more)]
		}
		for _, n := range last {
			keep(n)
		}
	}
	return &f.headroom
}

// tendHeadroom keeps room for a debug job on each headroom node, by evicting
// ahead of need, and lends what is well beyond that to unbudgeted work.
func (e *Engine) tendHeadroom() {
	for id := range e.headroom().All() {
		n := e.nodeAt[id.Index()]
		// While much of the pool is idle, debug jobs find room anywhere.
		if n.reservation != nil || e.cluster.FreeGPUs() > 2*e.fences.headroom.Len()*n.Capacity.GPUs {
			continue
		}
		spare := e.count(e.cluster.Free(id))
		if spare < e.policy.ExpressSize {
			e.clearHeadroom(n, spare)
		} else if n.lent == 0 {
			e.lendHeadroom(n, spare-e.policy.ExpressSize*3/2)
		}
	}
}

func (e *Engine) clearHeadroom(n *node, spare int64) {
	var cheapest *job
	for _, j := range n.jobs {
		switch e.survey(j.form); {
		case !j.run.exposed || !j.form.small() || j.form.units == 0 || j.form.needsHeadroom:
		case j.state == stopping:
			spare += j.form.units
		case j.budgeted() && (!j.resumable || j.run.route != CauseExpress):
		case cheapest == nil || e.byPrice(j, cheapest) < 0:
			cheapest = j
		}
	}
	if cheapest != nil && spare < e.policy.ExpressSize {
		e.evict(cheapest, CauseExpress, "")
	}
}

func (e *Engine) lendHeadroom(n *node, spare int64) {
	for spare > 0 {
		turns := e.lineUpIdle(func(q *queue) bool {
			f := q.form
			return f.small() && !f.exclusive() && !f.request.Roles[0].WholeNode &&
				f.units > 0 && f.units <= spare && e.cluster.Room(f.shape, n.id, nil) > 0
		})
		if len(turns) == 0 {
			return
		}
		j, only := turns[0].job, &e.fences.avoid
		only.Clear()
		only.Add(n.id)
		if !e.cluster.Find(j.form.shape, placement.Scope{Only: only}, &e.plan.Placement) {
			return
		}
		e.start(j, e.cluster.RanksOf(&e.plan.Placement), "")
		spare -= j.form.units
	}
}
