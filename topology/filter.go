package topology

import (
	"cmp"
	"slices"
)

// Filter returns the tree of the nodes whose names keep accepts. Domains left
// with no nodes are gone, and so are the findings about them or about the nodes
// left out.
func (t *Tree) Filter(keep func(name string) bool) *Tree {
	var nodes []Node
	pruned := map[string]bool{}
	for _, n := range t.nodes {
		kept := keep(n.Name)
		if kept {
			nodes = append(nodes, n)
		}
		for _, name := range n.Path {
			if gone, seen := pruned[name]; name != "" && (gone || !seen) {
				pruned[name] = !kept
			}
		}
	}
	if len(nodes) == len(t.nodes) {
		return t
	}
	findings := slices.DeleteFunc(slices.Clone(t.findings), func(f Finding) bool {
		if f.Node != "" {
			return !keep(f.Node)
		}
		return pruned[cmp.Or(f.Domain, f.Switch)]
	})
	return rebuild(nodes, findings)
}

// rebuild is Build for nodes that came out of a tree.
func rebuild(nodes []Node, findings []Finding) *Tree {
	t, err := Build(nodes, findings...)
	if err != nil {
		panic("topology: a tree held an invalid node: " + err.Error())
	}
	return t
}
