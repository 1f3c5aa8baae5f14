package scheduler

import "github.com/allot-sched/allot/placement"

// publisher notes what has changed since the last view. It is idle, and costs
// nothing, in an engine that never publishes.
type publisher struct {
	draft     *View // Nil if the next view must be made from scratch.
	allGroups bool
	jobs      worklist[*job]
	nodes     worklist[*node]
	groups    worklist[*group]
}

func (p *publisher) job(j *job) {
	if p.draft != nil {
		p.jobs.add(j)
	}
}

func (p *publisher) node(n *node) {
	if p.draft != nil {
		p.nodes.add(n)
	}
}

func (p *publisher) group(g *group) {
	if p.draft != nil {
		p.groups.add(g)
	}
}

func (p *publisher) everything() { p.draft = nil }

func (e *Engine) publishNodeID(id placement.NodeID) {
	if n := e.nodeAt[id.Index()]; n != nil {
		e.publisher.node(n)
	}
}

// Publish makes the present state the one that [Engine.View] returns. Call it
// once per batch. Its cost follows what has changed since the last call, and
// from the first call on the engine keeps a list of that.
func (e *Engine) Publish() {
	p := &e.publisher
	e.headroom()
	if p.draft == nil {
		p.draft, p.allGroups = emptyView(e.now), true
		p.jobs.mark, p.nodes.mark, p.groups.mark = markPublish, markPublish, markPublish
		for _, j := range e.jobs {
			p.job(j)
		}
		for _, n := range e.nodes {
			p.node(n)
		}
	}
	if p.allGroups {
		p.draft.groups, p.allGroups = newIndex[GroupStatus](), false
		for _, g := range e.groups {
			p.group(g)
		}
	}

	// A name may have passed to a new job or node, so each is looked up afresh.
	for _, changed := range p.jobs.take() {
		if j := e.jobs[changed.id]; j != nil {
			p.draft.jobs.put(j.id, j.status())
		} else {
			p.draft.jobs.drop(changed.id)
		}
	}
	for _, changed := range p.nodes.take() {
		if n := e.nodes[changed.Name]; n != nil {
			p.draft.nodes.put(n.Name, e.nodeStatus(n))
		} else {
			p.draft.nodes.drop(changed.Name)
		}
	}
	for _, g := range p.groups.take() {
		if !g.removed {
			p.draft.groups.put(g.Group, e.groupStatus(g))
		}
	}

	e.books.Publish()
	e.view.Store(&View{
		now: e.now, capacity: e.capacity, tree: e.tree, books: e.books.View(),
		jobs: p.draft.jobs.clone(), nodes: p.draft.nodes.clone(), groups: p.draft.groups.clone(),
	})
}
