package topology

// Tree is a cluster's nodes, numbered from 0 in tree order, and their domains.
// It is immutable: every method is lock-free, lookups allocate nothing, and
// results must not be modified. The zero Tree has no nodes.
//
// Tree order is by domain from the top tier down, then by accelerator domain
// and sub-domain, then by name, all by [CompareNames]. Nodes that have no
// domain at some tier come after their siblings that do, so nodes with no path
// come last.
//
// A node that is in a domain at one tier is in one at every higher tier.
type Tree struct {
	nodes        []Node
	index        map[string]int32
	tiers        [][]Domain
	domainOf     [][]int32 // by tier, then node
	accelerators []Accelerator
	subDomains   []Accelerator
	accelOf      []int32
	subOf        []int32
	findings     []Finding
}

// Domain is the set of nodes under one switch, or under one group of switches
// that serve the same nodes.
type Domain struct {
	Name string // unique only among its siblings
	Tier int

	// Start and End bound its nodes: Start <= node < End.
	Start, End int

	// Parent indexes the domains of the next tier. It is -1 at the top.
	Parent int

	// ChildStart and ChildEnd bound its children among the domains of the tier
	// below. Nodes that hang directly off it follow those of the last child.
	ChildStart, ChildEnd int

	// Implicit marks a domain that no path names. It fills a tier that a path
	// skips or stops short of, and has the name and nodes of its only child.
	Implicit bool
}

// Len returns the number of nodes in the domain.
func (d Domain) Len() int { return d.End - d.Start }

// Accelerator is a multi-node NVLink domain, or a sub-domain of one. It may
// straddle leaves, so its nodes need not be a range.
type Accelerator struct {
	Name   string
	Nodes  []int // ascending
	Parent int   // for a sub-domain, its index in [Tree.Accelerators]; else -1
}

// Len returns the number of nodes.
func (t *Tree) Len() int { return len(t.nodes) }

// Nodes returns the nodes in tree order. [Build] makes an equal tree from them.
func (t *Tree) Nodes() []Node { return t.nodes }

// Node returns the node with an index, which must be below [Tree.Len].
func (t *Tree) Node(node int) Node { return t.nodes[node] }

// Index returns the index of the named node.
func (t *Tree) Index(name string) (node int, ok bool) {
	i, ok := t.index[name]
	return int(i), ok
}

// Tiers returns the number of tiers, which is 0 if no node has a path.
func (t *Tree) Tiers() int { return len(t.tiers) }

// Domains returns the domains of a tier in tree order, or nil if there is no
// such tier.
func (t *Tree) Domains(tier int) []Domain {
	if tier < 0 || tier >= len(t.tiers) {
		return nil
	}
	return t.tiers[tier]
}

// Roots returns the domains of the top tier: one for each unconnected fabric.
// Nodes with no path are in none of them.
func (t *Tree) Roots() []Domain { return t.Domains(len(t.tiers) - 1) }

// DomainOf returns the index in Domains(tier) of a node's domain, or -1.
func (t *Tree) DomainOf(node, tier int) int {
	if tier < 0 || tier >= len(t.tiers) {
		return -1
	}
	return at(t.domainOf[tier], node)
}

// Accelerators returns the NVLink domains in the order of their first nodes.
func (t *Tree) Accelerators() []Accelerator { return t.accelerators }

// AcceleratorOf returns the index in [Tree.Accelerators] of a node's NVLink
// domain, or -1.
func (t *Tree) AcceleratorOf(node int) int { return at(t.accelOf, node) }

// SubDomains returns the NVLink sub-domains in the order of their first nodes.
func (t *Tree) SubDomains() []Accelerator { return t.subDomains }

// SubDomainOf returns the index in [Tree.SubDomains] of a node's sub-domain,
// or -1.
func (t *Tree) SubDomainOf(node int) int { return at(t.subOf, node) }

// Findings returns what is odd about the tree and its source, sorted.
func (t *Tree) Findings() []Finding { return t.findings }

func at(indexes []int32, node int) int {
	if node < 0 || node >= len(indexes) {
		return -1
	}
	return int(indexes[node])
}
