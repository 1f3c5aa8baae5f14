package clustertest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

// World is a small, untidy cluster and its reference, changed in step.
type World struct {
	Reference
	Cluster *placement.Cluster
	Rand    *rand.Rand

	t     testing.TB
	names []string // of the nodes that may exist
}

// NewWorld returns an idle world of at most some nodes.
func NewWorld(t testing.TB, seed uint64, nodes int) *World {
	w := &World{t: t, Rand: rand.New(rand.NewPCG(seed, 0))}
	var given []placement.Node
	for i := range nodes {
		w.names = append(w.names, fmt.Sprint("n", i))
		if !w.OneIn(10) {
			given = append(given, w.randomNode(w.names[i]))
			w.Nodes = append(w.Nodes, Node{Node: given[len(given)-1]})
		}
	}
	w.Tree = w.randomTree()
	var err error
	w.Cluster, err = placement.New(w.Tree, given)
	require.NoError(t, err)
	return w
}

// OneIn is true once in n times.
func (w *World) OneIn(n int) bool { return w.Rand.IntN(n) == 0 }

func oneOf[T any](w *World, choices ...T) T { return choices[w.Rand.IntN(len(choices))] }

// randomTree has up to three tiers and two roots, NVLink domains that straddle
// leaves, and nodes that lack a leaf, a path or any mention.
func (w *World) randomTree() *topology.Tree {
	tiers, nvlink, untidy := oneOf(w, 0, 1, 2, 2, 2, 3, 3, 3), w.OneIn(3), w.OneIn(3)
	leaves, roots := 2+w.Rand.IntN(3), oneOf(w, 1, 1, 1, 2)
	var nodes []topology.Node
	for _, name := range w.names {
		leaf := w.Rand.IntN(leaves)
		n := topology.Node{Name: name, Path: []string{fmt.Sprint("leaf", leaf), fmt.Sprint("mid", leaf%2), fmt.Sprint("top", leaf%roots)}}
		if tiers == 2 {
			n.Path = slices.Delete(n.Path, 1, 2)
		}
		n.Path = n.Path[:tiers]
		if nvlink && !w.OneIn(8) {
			n.Accelerator, n.SubDomain = fmt.Sprint("nvl", (leaf+w.Rand.IntN(2))/2), oneOf(w, "", "a", "a", "b")
		}
		switch {
		case untidy && w.OneIn(6):
			continue
		case untidy && w.OneIn(8):
			n.Path = nil
		case untidy && tiers > 1 && w.OneIn(6):
			n.Path[0] = ""
		}
		nodes = append(nodes, n)
	}
	tree, err := topology.Build(nodes)
	require.NoError(w.t, err)
	return tree
}

func (w *World) randomNode(name string) placement.Node {
	n := placement.Node{Name: name, Capacity: placement.Resources{
		GPUs: oneOf(w, 0, 2, 4, 4, 4, 4, 4), MilliCPU: oneOf[int64](w, 4, 8, 8), Memory: 8,
		Named: oneOf(w, nil, map[string]int64{"nic": 2}, map[string]int64{"nic": 3}),
	}}
	if !w.OneIn(10) {
		n.Labels = map[string]string{"model": oneOf(w, "a", "a", "b")}
	}
	if w.OneIn(12) {
		n.Taints = []placement.Taint{{Key: "spot"}}
	}
	return n
}

func (w *World) randomTier(oneIn int) string {
	if !w.OneIn(oneIn) {
		return ""
	}
	if len(w.Tree.Accelerators()) > 0 && w.OneIn(2) {
		return oneOf(w, placement.Accelerator, placement.Accelerator, placement.SubDomain)
	}
	return oneOf(w, "tier-0", "tier-0", "tier-0", "tier-1", "tier-1", "tier-2")
}

// RandomRequest returns a request of at most six workers that may use any feature.
func (w *World) RandomRequest() placement.Request {
	r := placement.Gang(1+w.Rand.IntN(16), 4)
	if !w.OneIn(3) {
		r.Roles = nil
		for roles := oneOf(w, 1, 1, 1, 2, 2, 3); len(r.Roles) < roles; {
			r.Roles = append(r.Roles, w.randomRole(min(6/roles, 4)))
		}
	}
	r.Within, r.Prefer, r.Exclusive = w.randomTier(4), w.randomTier(5), w.randomTier(20)
	if w.OneIn(8) {
		r.SameLabel = "model"
	}
	return r
}

func (w *World) randomRole(most int) placement.Role {
	role := placement.Role{
		Count: 1 + w.Rand.IntN(most), OnePerNode: w.OneIn(3), WholeNode: w.OneIn(20), Within: w.randomTier(6),
		Each: placement.Resources{
			GPUs: oneOf(w, 0, 1, 1, 1, 2, 2, 3, 4), MilliCPU: oneOf[int64](w, 0, 0, 1, 2, 3), Memory: oneOf[int64](w, 0, 0, 0, 1, 4),
		},
	}
	if role.Within != "" && role.Count%2 == 0 && w.OneIn(2) {
		role.Segment = role.Count / 2
	}
	switch w.Rand.IntN(16) {
	case 0:
		role.Each.Named = map[string]int64{"nic": 1 + w.Rand.Int64N(2)}
	case 1:
		role.Selector.Labels = map[string]string{"model": "a"}
	case 2:
		role.Avoid = []string{oneOf(w, w.names...)}
	case 3, 4:
		role.Tolerations = []placement.Toleration{{AnyValue: true}}
	}
	return role
}

// RandomScope returns one scope in both forms.
func (w *World) RandomScope() (placement.Scope, Scope) {
	scope := placement.Scope{MaxLeaves: oneOf(w, 0, 0, 0, 1, 2, 3)}
	if w.OneIn(3) {
		scope.Avoid = new(placement.NodeSet)
	}
	if w.OneIn(5) {
		scope.Only = new(placement.NodeSet)
	}
	named := Scope{Barred: map[string]bool{}, MaxLeaves: scope.MaxLeaves}
	for _, n := range w.Nodes {
		if scope.Avoid != nil && w.OneIn(4) {
			scope.Avoid.Add(w.ID(n.Name))
			named.Barred[n.Name] = true
		}
		if scope.Only != nil && w.OneIn(5) {
			named.Barred[n.Name] = true
		} else if scope.Only != nil {
			scope.Only.Add(w.ID(n.Name))
		}
	}
	return scope, named
}

// ID returns the handle of a node that exists.
func (w *World) ID(name string) placement.NodeID {
	id, ok := w.Cluster.Lookup(name)
	require.True(w.t, ok, name)
	return id
}

// Compile compiles a valid request.
func (w *World) Compile(r placement.Request) *placement.Shape {
	shape, err := w.Cluster.Compile(r)
	require.NoError(w.t, err)
	return shape
}

// Take books a placement on both sides.
func (w *World) Take(shape *placement.Shape, p *placement.Placement) {
	a, err := w.Cluster.Take(shape, p)
	require.NoError(w.t, err)
	w.Runs = append(slices.Clip(w.Runs), Run{a, shape.Request(), w.Cluster.Ranks(a)})
}

// Start places a request if it fits.
func (w *World) Start(r placement.Request) {
	var p placement.Placement
	if shape := w.Compile(r); w.Cluster.Find(shape, placement.Scope{}, &p) {
		w.Take(shape, &p)
	}
}

// ReleaseOne ends a random run, if there is any.
func (w *World) ReleaseOne() {
	if len(w.Runs) > 0 {
		a := oneOf(w, w.Runs...).Handle
		require.NoError(w.t, w.Cluster.Release(a))
		w.Reference = w.Without(a)
	}
}

// ChangeCondition closes or opens a random node, and changes its bad GPUs and
// what others hold there.
func (w *World) ChangeCondition() {
	if len(w.Nodes) == 0 {
		return
	}
	w.Nodes = slices.Clone(w.Nodes)
	n := &w.Nodes[w.Rand.IntN(len(w.Nodes))]
	*n = Node{Node: n.Node, Closed: w.OneIn(4), Bad: oneOf[placement.GPUSet](w, 0, 0, 0, 2)}
	if w.OneIn(3) {
		n.Held = placement.Resources{GPUs: w.Rand.IntN(3), MilliCPU: oneOf[int64](w, 0, 2, 9), Named: oneOf(w, nil, map[string]int64{"nic": 1})}
		n.HeldGPUs = oneOf[placement.GPUSet](w, 0, 1)
	}
	id := w.ID(n.Name)
	require.NoError(w.t, w.Cluster.SetOpen(id, !n.Closed))
	require.NoError(w.t, w.Cluster.SetBadGPUs(id, n.Bad))
	require.NoError(w.t, w.Cluster.SetHeld(id, n.Held, n.HeldGPUs))
}

// ChangeStructure replaces the topology, or adds, changes or removes a node.
func (w *World) ChangeStructure() {
	name := oneOf(w, w.names...)
	i := slices.IndexFunc(w.Nodes, func(n Node) bool { return n.Name == name })
	roles, taken := rolesOn(name, w.Runs...)
	spec := w.randomNode(name)
	w.Nodes = slices.Clone(w.Nodes)
	switch {
	case i < 0:
		require.NoError(w.t, w.Cluster.SetNode(spec))
		w.Nodes = append(w.Nodes, Node{Node: spec})
	case w.OneIn(4):
		w.Tree = w.randomTree()
		require.NoError(w.t, w.Cluster.SetTopology(w.Tree))
	case w.OneIn(2) && len(roles) > 0:
		require.Error(w.t, w.Cluster.RemoveNode(name))
	case w.OneIn(2) && len(roles) == 0:
		require.NoError(w.t, w.Cluster.RemoveNode(name))
		w.Nodes = slices.Delete(w.Nodes, i, i+1)
	case taken>>spec.Capacity.GPUs != 0:
		require.Error(w.t, w.Cluster.SetNode(spec))
	default:
		require.NoError(w.t, w.Cluster.SetNode(spec))
		w.Nodes[i].Node = spec
	}
}
