package scheduler

import (
	"slices"

	"github.com/allot-sched/allot/placement"
)

// A job that has a domain to itself is in the way of, and is hindered by, runs
// on nodes that it does not use. So it keeps out of every domain where a node is
// reserved or lent, and when it reserves, it reserves whole domains.

func (f *form) exclusive() bool { return f.request.Exclusive != "" }

// widen adds to a set the nodes that share an exclusive form's domains with it.
func (e *Engine) widen(set *placement.NodeSet, f *form) {
	if !f.exclusive() || set.Len() == 0 {
		return
	}
	domains := map[int]bool{}
	for id := range set.All() {
		domains[e.cluster.DomainOf(id, f.request.Exclusive)] = true
	}
	for _, n := range e.nodeAt {
		if n != nil && domains[e.cluster.DomainOf(n.id, f.request.Exclusive)] {
			set.Add(n.id)
		}
	}
}

// keepApart adds the domains that an exclusive form must stay out of to a scope:
// those with a node that is lent, or under a reservation that counts.
func (e *Engine) keepApart(scope placement.Scope, f *form, counts func(*reservation) bool) {
	if !f.exclusive() {
		return
	}
	var busy placement.NodeSet
	busy.CopyFrom(&e.fences.lent)
	for _, r := range e.reservations {
		if counts(r) {
			busy.Union(&r.nodes)
		}
	}
	e.widen(&busy, f)
	scope.Avoid.Union(&busy)
}

// bystanders names the nodes that the plan leaves unused in its exclusive domains.
func (e *Engine) bystanders(f *form) (names []string) {
	if !f.exclusive() {
		return nil
	}
	var used, all placement.NodeSet
	for _, w := range e.plan.Placement.Workers {
		used.Add(w.Node)
	}
	all.CopyFrom(&used)
	e.widen(&all, f)
	for id := range all.All() {
		if !used.Has(id) {
			names = append(names, e.cluster.Name(id))
		}
	}
	slices.Sort(names)
	return names
}
