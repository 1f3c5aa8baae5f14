package topology

import (
	"fmt"
	"strconv"
)

// Regular describes a cluster of one pattern throughout, for simulations and
// tests. The last domain of each tier may be short.
type Regular struct {
	Nodes int

	// Fanout[0] is the number of nodes per leaf, Fanout[1] of leaves per tier-1
	// domain, and so on. One root is added if the last tier has several domains.
	// Nil means 16 nodes per leaf and, past 256 nodes, 16 leaves per spine.
	Fanout []int

	// NodesPerAccelerator and NodesPerSubDomain are the sizes of NVLink domains
	// and of their parts. Zero means that there are none.
	NodesPerAccelerator, NodesPerSubDomain int

	// Prefix begins each node's name, and is "node" by default. Numbers start
	// at 1 and are padded to one width.
	Prefix string
}

// Generate builds a regular cluster. Its domains are named leaf1, spine1,
// core1, tier3-1 and so on, and its NVLink domains nvl1 and nvl1.1.
func Generate(r Regular) (*Tree, error) {
	if r.Nodes < 1 || r.Nodes > MaxNodes {
		return nil, fmt.Errorf("a cluster has 1 to %d nodes, not %d", MaxNodes, r.Nodes)
	}
	if r.NodesPerAccelerator < 0 || r.NodesPerSubDomain < 0 {
		return nil, fmt.Errorf("accelerator domains of %d nodes in parts of %d: sizes cannot be negative",
			r.NodesPerAccelerator, r.NodesPerSubDomain)
	}
	spans, err := r.spans()
	if err != nil {
		return nil, err
	}
	if r.Prefix == "" {
		r.Prefix = "node"
	}
	width := len(strconv.Itoa(r.Nodes))
	nodes := make([]Node, r.Nodes)
	for i := range nodes {
		n := &nodes[i]
		n.Name = fmt.Sprintf("%s%0*d", r.Prefix, width, i+1)
		n.Path = make([]string, len(spans))
		for tier, span := range spans {
			if i%span == 0 {
				n.Path[tier] = tierPrefix(tier) + strconv.Itoa(i/span+1)
			} else {
				n.Path[tier] = nodes[i-1].Path[tier]
			}
		}
		if size := r.NodesPerAccelerator; size > 0 {
			n.Accelerator = "nvl" + strconv.Itoa(i/size+1)
			i %= size
		}
		if size := r.NodesPerSubDomain; size > 0 {
			n.SubDomain = n.Accelerator + "." + strconv.Itoa(i/size+1)
		}
	}
	return Build(nodes)
}

// spans returns the number of nodes in a full domain of each tier.
func (r Regular) spans() ([]int, error) {
	fanout := r.Fanout
	if fanout == nil {
		if fanout = []int{16}; r.Nodes > 256 {
			fanout = []int{16, 16}
		}
	}
	if len(fanout) >= MaxTiers {
		return nil, fmt.Errorf("%d fanouts; the limit is %d", len(fanout), MaxTiers-1)
	}
	var spans []int
	span := 1
	for tier, f := range fanout {
		if f < 1 {
			return nil, fmt.Errorf("the fanout of %s is %d; it must be at least 1", TierName(tier), f)
		}
		span = int(min(int64(span)*int64(min(f, MaxNodes)), MaxNodes))
		spans = append(spans, span)
	}
	if span < r.Nodes {
		spans = append(spans, r.Nodes)
	}
	return spans, nil
}

func tierPrefix(tier int) string {
	if names := [...]string{"leaf", "spine", "core"}; tier < len(names) {
		return names[tier]
	}
	return "tier" + strconv.Itoa(tier) + "-"
}
