package topology

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Change is one node that differs between two trees. Before is nil for a node
// that was added, and After for one that was removed.
type Change struct {
	Node          string
	Before, After *Node
}

// Diff returns the nodes that differ between two trees, in name order. Findings
// are not compared.
func Diff(before, after *Tree) []Change {
	var changes []Change
	for _, n := range before.nodes {
		if i, ok := after.Index(n.Name); !ok {
			changes = append(changes, Change{Node: n.Name, Before: new(n)})
		} else if !reflect.DeepEqual(n, after.nodes[i]) {
			changes = append(changes, Change{n.Name, new(n), new(after.nodes[i])})
		}
	}
	for _, n := range after.nodes {
		if _, ok := before.Index(n.Name); !ok {
			changes = append(changes, Change{Node: n.Name, After: new(n)})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return CompareNames(a.Node, b.Node) })
	return changes
}

// String says what changed, without the node's name, so that nodes that changed
// alike have the same text.
func (c Change) String() string {
	switch {
	case c.Before == nil && c.After == nil:
		return ""
	case c.Before == nil:
		return "added under " + c.After.place()
	case c.After == nil:
		return "removed from " + c.Before.place()
	}
	a, b := c.Before, c.After
	var parts []string
	if !slices.Equal(a.Path, b.Path) {
		parts = append(parts, "moved from "+a.place()+" to "+b.place())
	}
	for _, f := range [][3]string{
		{"accelerator domain", a.Accelerator, b.Accelerator},
		{"sub-domain", a.SubDomain, b.SubDomain},
		{"instance", a.Instance, b.Instance},
	} {
		if f[1] != f[2] {
			parts = append(parts, fmt.Sprintf("%s %q is now %q", f[0], f[1], f[2]))
		}
	}
	if !maps.Equal(a.Labels, b.Labels) {
		parts = append(parts, "labels changed")
	}
	if !reflect.DeepEqual(a.Inside, b.Inside) {
		parts = append(parts, "devices changed")
	}
	return strings.Join(parts, "; ")
}

func (n *Node) place() string {
	if len(n.Path) == 0 {
		return "no switch"
	}
	path := slices.DeleteFunc(slices.Clone(n.Path), func(s string) bool { return s == "" })
	slices.Reverse(path)
	return strings.Join(path, " > ")
}
