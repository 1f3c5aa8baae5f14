package scheduler

import (
	"cmp"
	"maps"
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

// expressOpen reports whether a job is a debug job that its group has room for
// in the express lane.
func (e *Engine) expressOpen(g *group, c class) bool {
	p := &e.policy
	if !c.form.small() || c.form.units > p.ExpressSize || c.protection > p.ExpressRuntime {
		return false
	}
	return g.express+c.form.units <= cmp.Or(p.ExpressCap, max(2*p.ExpressSize, e.capacity/256))
}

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
	keep := func(n *node) {
		if n != nil && n.units > 0 && len(n.Taints) == 0 && f.headroom.Len() < want {
			f.headroom.Add(n.id)
			e.publisher.node(n)
		}
	}
	for i := e.tree.Len() - 1; i >= 0 && f.headroom.Len() < want; i-- {
		keep(e.nodes[e.tree.Node(i).Name])
	}
	if f.headroom.Len() < want {
		for _, name := range slices.Backward(slices.SortedFunc(maps.Keys(e.nodes), topology.CompareNames)) {
			keep(e.nodes[name])
		}
	}
	return &f.headroom
}
