package topocmd

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/slurm"
)

func showCommand(providers []Provider) *cobra.Command {
	var s sources
	var asSVG bool
	var node string
	cmd := &cobra.Command{
		Use:   "show [FILE...]",
		Short: "Draw the tree, or the inside of a node",
		Example: `  allot topo show ibnetdiscover.txt
  allot topo show --provider infiniband --svg > fabric.svg`,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := s.loadOnce(cmd, args)
			if err != nil {
				return err
			}
			if c.Tree != nil && c.Tree.Len() == 1 && c.Tree.Tiers() == 0 && c.Tree.Node(0).Inside != nil {
				node = cmp.Or(node, c.Tree.Node(0).Name)
			}
			if node != "" && c.Tree != nil {
				if c, err = oneNode(c.Tree, node); err != nil {
					return err
				}
			}
			var b bytes.Buffer
			switch {
			case c.Tree != nil && asSVG:
				drawTreeSVG(&b, c.Tree)
			case c.Tree != nil:
				drawTree(&b, c.Tree)
			case asSVG:
				drawNodeSVG(&b, *c.Unnamed)
			default:
				drawNode(&b, *c.Unnamed)
			}
			_, err = b.WriteTo(cmd.OutOrStdout())
			warn(cmd.ErrOrStderr(), findingsOf(c))
			return err
		},
	}
	s.flags(cmd, providers)
	cmd.Flags().BoolVar(&asSVG, "svg", false, "write an SVG picture")
	cmd.Flags().StringVar(&node, "node", "", "draw the inside of the node with this `name`")
	return cmd
}

func oneNode(t *topology.Tree, name string) (topofile.Content, error) {
	i, ok := t.Index(name)
	if !ok {
		return topofile.Content{}, fmt.Errorf("no node is named %q", name)
	}
	findings := slices.DeleteFunc(slices.Clone(t.Findings()), func(f topology.Finding) bool { return f.Node != name && t.Len() > 1 })
	return topofile.Content{Unnamed: new(t.Node(i)), Findings: findings}, nil
}

// branch is one line of a drawn tree: a domain, or the nodes that lack one.
type branch struct {
	name       string
	tier       int // -1 for nodes that lack a domain
	start, end int
	children   []branch
}

// branches returns the top of the tree as it is drawn, with no implicit domain.
func branches(t *topology.Tree) []branch {
	var below func(domains []topology.Domain, start, end int, rest string) []branch
	below = func(domains []topology.Domain, start, end int, rest string) (list []branch) {
		for _, d := range domains {
			for d.Implicit {
				d = t.Domains(d.Tier - 1)[d.ChildStart]
			}
			b := branch{name: d.Name, tier: d.Tier, start: d.Start, end: d.End}
			if d.Tier > 0 {
				b.children = below(t.Domains(d.Tier - 1)[d.ChildStart:d.ChildEnd], d.Start, d.End, "(no leaf)")
			}
			list, start = append(list, b), d.End
		}
		if start < end {
			list = append(list, branch{name: rest, tier: -1, start: start, end: end})
		}
		return list
	}
	return below(t.Roots(), 0, t.Len(), "(no switch)")
}

func summary(t *topology.Tree) string {
	parts := []string{plural(t.Len(), "host"), plural(len(t.Domains(0)), "leaf group"), plural(t.Tiers(), "tier")}
	if n := len(t.Accelerators()); n > 0 {
		parts = append(parts, plural(n, "NVLink domain"))
	}
	if n := len(t.Findings()); n > 0 {
		parts = append(parts, plural(n, "finding"))
	}
	return strings.Join(parts, ", ")
}

func hostList(nodes []topology.Node) string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return slurm.Compress(names)
}

func acceleratorName(n topology.Node) string {
	if n.SubDomain == "" {
		return n.Accelerator
	}
	return n.Accelerator + " / " + n.SubDomain
}

// byAccelerator cuts a leaf's nodes into runs of one NVLink sub-domain.
func byAccelerator(nodes []topology.Node) (runs [][]topology.Node) {
	for len(nodes) > 0 {
		n := 1
		for n < len(nodes) && nodes[n].Accelerator == nodes[0].Accelerator && nodes[n].SubDomain == nodes[0].SubDomain {
			n++
		}
		runs, nodes = append(runs, nodes[:n]), nodes[n:]
	}
	return runs
}

func drawTree(w io.Writer, t *topology.Tree) {
	var draw func(b branch, first, indent string)
	draw = func(b branch, first, indent string) {
		nodes := t.Nodes()[b.start:b.end]
		line := first + b.name + "  "
		if b.tier >= 0 {
			line += topology.TierName(b.tier) + ", "
		}
		line += plural(len(nodes), "host")
		var runs [][]topology.Node
		if len(b.children) == 0 {
			if nodes[0].Accelerator == "" {
				line += ": " + hostList(nodes)
			} else {
				runs = byAccelerator(nodes)
			}
		}
		fmt.Fprintln(w, printable(line))
		n := len(b.children) + len(runs)
		for i := range n {
			fork, trunk := "├─ ", "│  "
			if i == n-1 {
				fork, trunk = "└─ ", "   "
			}
			if runs == nil {
				draw(b.children[i], indent+fork, indent+trunk)
			} else {
				fmt.Fprintln(w, printable(fmt.Sprintf("%s%sNVLink %s: %s", indent, fork, cmp.Or(acceleratorName(runs[i][0]), "(none)"), hostList(runs[i]))))
			}
		}
	}
	for _, b := range branches(t) {
		draw(b, "", "")
	}
	fmt.Fprintln(w, summary(t))
}
