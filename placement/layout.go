package placement

import (
	"slices"

	"github.com/allot-sched/allot/topology"
)

// layout is a topology in the form that searches use. A node's position is its
// index in the tree, and nodes that the tree lacks follow in the order of their
// names. A layout never changes; clones share it.
//
// Every position is in one domain of every level. Where the tree gives a node
// none, it is in a stand-in, which no constraint accepts. Each level ends with
// a stand-in: in the network, the one for nodes under no switch.
type layout struct {
	tree *topology.Tree
	size int // positions, with room for more nodes

	// levels holds the network's tiers, at least one, and then the NVLink tiers
	// that exist.
	levels                 []level
	tiers                  int
	accelerator, subDomain int // indexes in levels, or -1

	domains []domain  // of all levels
	paths   []int32   // for each position, its domain at each level
	wirings []*wiring // by position; nil if no node's inside is known
}

type level struct {
	first, end int32 // its domains

	// placed holds the positions that are not in a stand-in, and gaps says
	// whether any of the tree's own nodes is missing from it.
	placed bitset
	gaps   bool
}

// loose returns the level's last stand-in.
func (l *level) loose() int32 { return l.end - 1 }

type domain struct {
	span           // from its first position to its last
	parts   []span // the positions that are its own
	parent  int32  // in the network; -1 at the top
	standIn bool

	leaves   span // above tier 0: the numbers of the leaves under it
	siblings span // at tier 0: the numbers of the leaves that have its parent

	name string
}

func newLayout(tree *topology.Tree, size int) *layout {
	l := &layout{tree: tree, size: size, tiers: max(tree.Tiers(), 1), accelerator: -1, subDomain: -1}
	for t := range l.tiers {
		l.addTier(t)
	}
	l.accelerator = l.addNVLink(tree.Accelerators())
	l.subDomain = l.addNVLink(tree.SubDomains())
	l.paths = make([]int32, size*len(l.levels))
	for i := range l.levels {
		l.trace(i)
	}
	for t := range l.tiers - 1 {
		for d := l.levels[t].first; d < l.levels[t].end; d++ {
			l.domains[d].parent = l.domainOf(l.domains[d].lo, t+1)
			parent := &l.domains[l.domains[d].parent]
			parent.leaves.lo, parent.leaves.hi = l.overlapping(0, parent.span)
		}
	}
	for d := range l.levels[0].end {
		leaf := &l.domains[d]
		if leaf.siblings = (span{0, l.levels[0].end}); leaf.parent >= 0 {
			leaf.siblings = l.domains[leaf.parent].leaves
		}
	}
	l.wirings = newWirings(tree)
	return l
}

// addTier cuts the positions wherever the domain at tier t or above changes.
func (l *layout) addTier(t int) {
	first := int32(len(l.domains))
	add := func(lo, hi int, name string) {
		s := span{int32(lo), int32(hi)}
		l.domains = append(l.domains, domain{span: s, parts: []span{s}, parent: -1, standIn: name == "", name: name})
	}
	tree, top := l.tree, l.tree.Tiers()-1
	pos := 0
	for top >= 0 && pos < tree.Len() && tree.DomainOf(pos, top) >= 0 {
		above := t
		for tree.DomainOf(pos, above) < 0 {
			above++
		}
		d := tree.Domains(above)[tree.DomainOf(pos, above)]
		if above > t {
			d.Name = "" // nodes that hang off a higher switch come last in it
		}
		add(pos, d.End, d.Name)
		pos = d.End
	}
	add(pos, l.size, "")
	l.levels = append(l.levels, level{first: first, end: int32(len(l.domains))})
}

func (l *layout) addNVLink(groups []topology.Accelerator) int {
	if len(groups) == 0 {
		return -1
	}
	first := int32(len(l.domains))
	for _, g := range groups {
		var parts []span
		for _, pos := range g.Nodes {
			if last := len(parts) - 1; last >= 0 && parts[last].hi == int32(pos) {
				parts[last].hi++
			} else {
				parts = append(parts, span{int32(pos), int32(pos) + 1})
			}
		}
		hull := span{parts[0].lo, parts[len(parts)-1].hi}
		l.domains = append(l.domains, domain{span: hull, parts: parts, parent: -1, name: g.Name})
	}
	l.domains = append(l.domains, domain{parent: -1, standIn: true})
	l.levels = append(l.levels, level{first: first, end: int32(len(l.domains))})
	return len(l.levels) - 1
}

// trace fills in one level of paths.
func (l *layout) trace(i int) {
	lv := &l.levels[i]
	lv.placed = make(bitset, words(l.size))
	of := slices.Repeat([]int32{lv.loose()}, l.size)
	for d := lv.first; d < lv.loose(); d++ {
		for _, part := range l.domains[d].parts {
			for pos := part.lo; pos < part.hi; pos++ {
				of[pos] = d
			}
		}
	}
	for pos, d := range of {
		l.paths[pos*len(l.levels)+i] = d
		if !l.domains[d].standIn {
			lv.placed.set(int32(pos))
		} else if pos < l.tree.Len() {
			lv.gaps = true
		}
	}
}

func (l *layout) domainOf(pos int32, level int) int32 { return l.paths[int(pos)*len(l.levels)+level] }

func (l *layout) path(pos int32) []int32 { return l.paths[int(pos)*len(l.levels):][:len(l.levels)] }

// level returns the index in levels of a tier, or -1 if the tree has none such.
func (l *layout) level(t tier) int {
	switch {
	case t == acceleratorTier:
		return l.accelerator
	case t == subDomainTier:
		return l.subDomain
	case int(t) >= l.tree.Tiers():
		return -1
	}
	return int(t)
}

// everywhere returns the span of all positions.
func (l *layout) everywhere() span { return span{0, int32(l.size)} }

// overlapping returns the range of a network tier's domains that touch a span.
func (l *layout) overlapping(t int, s span) (first, end int32) {
	return l.domainOf(s.lo, t), l.domainOf(s.hi-1, t) + 1
}
