package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

func TestGangsLeaveWholeRacksWhole(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, numbered("a", 4), numbered("b", 4), numbered("c", 3), numbered("d", 3))
	assert.Equal(t, numbered("c", 2), place(t, c.Clone(), placement.Gang(16, 8)))
	assert.Equal(t, slices.Concat(numbered("c", 3), numbered("d", 3)), place(t, c.Clone(), placement.Gang(48, 8)))
}

func TestGangsTakeTheTightestNodesOfTheirRack(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, numbered("a", 5))
	clustertest.Occupy(t, c, 2, "a4")
	clustertest.Occupy(t, c, 1, "a3")
	assert.Equal(t, []string{"a3", "a4"}, place(t, c.Clone(), placement.Gang(12, 8)))
	assert.Equal(t, []string{"a3", "a4"}, place(t, c.Clone(), placement.Gang(13, 8)))
}

func TestTiesGoToTheFullerBlock(t *testing.T) {
	c := clustertest.Regular(t, topology.Regular{Nodes: 192, Fanout: []int{4, 16}})
	clustertest.Occupy(t, c, 8, "node065", "node066", "node067", "node068")
	assert.Equal(t, []string{"node069"}, place(t, c.Clone(), placement.Gang(1, 8)))
	assert.Equal(t, []string{"node069", "node070"}, place(t, c.Clone(), placement.Gang(16, 8)))
	assert.Equal(t, "node069", place(t, c.Clone(), placement.Gang(64, 8))[0])
}

func TestWorkWithoutGPUsKeepsOffFreeGPUs(t *testing.T) {
	c := clustertest.Racks(t, placement.Resources{GPUs: 8, MilliCPU: 1000}, []string{"a", "b", "c"})
	clustertest.Occupy(t, c, 8, "b")
	assert.Equal(t, []string{"b"}, place(t, c, roles(placement.Role{Count: 1, Each: placement.Resources{MilliCPU: 10}})))
}

// wired builds nodes n1, n2 and so on from "path/accelerator/sub-domain" with
// one letter for each name.
func wired(t *testing.T, places ...string) *placement.Cluster {
	var nodes []topology.Node
	for i, place := range places {
		n := topology.Node{Name: fmt.Sprint("n", i+1)}
		field := 0
		for _, letter := range place {
			switch {
			case letter == '/':
				field++
			case field == 0:
				n.Path = append(n.Path, string(letter))
			case field == 1:
				n.Accelerator = string(letter)
			default:
				n.SubDomain = string(letter)
			}
		}
		nodes = append(nodes, n)
	}
	return clustertest.Of(t, eightGPUs, nodes...)
}

func TestPreferences(t *testing.T) {
	for _, tc := range []struct {
		name, prefer string
		places       []string
		nodes        int
		want         []int
	}{
		{"NVLink beats a shared leaf", "", []string{"as/x", "as/y", "bs/y"}, 2, []int{2, 3}},
		{"unless the network is preferred", "tier-0", []string{"as/x", "as/y", "bs/y"}, 2, []int{1, 2}},
		{"one sub-domain", "", []string{"a/x/p", "a/x/q", "a/x/q"}, 2, []int{2, 3}},
		{"fewest NVLink domains in a leaf", "", []string{"a/w", "a/x", "a/y", "a/y", "a/z", "a/z"}, 4, []int{3, 4, 5, 6}},
		{"one leaf beats fewer NVLink domains", "", []string{"as/w", "as/x", "as/y", "bs/z", "bs/z"}, 3, []int{1, 2, 3}},
		{"unless those are preferred", placement.Accelerator, []string{"as/w", "as/x", "as/y", "bs/z", "bs/z"}, 3, []int{1, 4, 5}},
		{"fewest blocks", "", []string{"apt", "bpt", "cpt", "dqt", "dqt", "ert", "ert"}, 5, []int{1, 2, 3, 6, 7}},
		{"fewest leaves", "tier-0", []string{"apt", "bpt", "cpt", "dqt", "dqt", "ert", "ert"}, 5, []int{1, 4, 5, 6, 7}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := placement.Gang(8*tc.nodes, 8)
			r.Prefer = tc.prefer
			var want []string
			for _, n := range tc.want {
				want = append(want, fmt.Sprint("n", n))
			}
			assert.Equal(t, want, place(t, wired(t, tc.places...), r))
		})
	}
}

func TestSegmentsTakeTheFewestLeaves(t *testing.T) {
	c := clustertest.Regular(t, topology.Regular{Nodes: 18 * 40, Fanout: []int{36, 20}, NodesPerAccelerator: 18})
	for rack := 0; rack < 40; rack += 2 { // the tightest racks are one to a leaf
		clustertest.Occupy(t, c, 8, c.Topology().Node(rack*18).Name)
	}
	shape := compile(t, c, roles(placement.Role{Count: 128, Each: eightGPUs, Segment: 16}))
	var p placement.Placement
	require.True(t, c.Find(shape, placement.Scope{}, &p))
	assert.Equal(t, []int{4, 4}, []int{c.Leaves(&p), c.MinLeaves(shape)})
}

func TestLeaderStaysBesideItsWorkers(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, numbered("a", 1), numbered("b", 3), numbered("c", 3))
	r := roles(placement.Role{Count: 1, Each: placement.Resources{GPUs: 1}}, placement.Role{Count: 5, Each: eightGPUs})
	assert.Equal(t, []string{"c3", "b1", "b2", "b3", "c1", "c2"}, place(t, c, r))
}

func TestGPUsAreChosenByDistance(t *testing.T) {
	// Even and odd GPUs are on different NUMA nodes; i and i+size/2 share a bridge.
	for _, size := range []int{8, 16} {
		inside := new(topology.Inside)
		for i := range size {
			gpu := topology.GPU{NUMA: i % 2, Peers: make([]topology.Peer, size)}
			gpu.Peers[(i+size/2)%size].NVLinks = 4
			inside.GPUs = append(inside.GPUs, gpu)
		}
		c := clustertest.Of(t, placement.Resources{GPUs: size}, topology.Node{Name: "a", Inside: inside})
		take := func(n int) []int {
			a, err := c.Place(placement.Gang(n, size))
			require.NoError(t, err)
			return slices.Collect(c.Workers(a)[0].GPUs.All())
		}
		half := size / 2
		assert.Equal(t, []int{0}, take(1))
		four := take(4)
		assert.Equal(t, []int{four[0], four[0] + 2, four[0] + half, four[0] + 2 + half}, four, "two bridged pairs on one NUMA node")
		assert.Equal(t, []int{half}, take(1), "a lone GPU breaks no second pair")
		two := take(2)
		assert.Equal(t, half, two[1]-two[0])
	}
}

func TestExplain(t *testing.T) {
	model := func(name, value string, path ...string) topology.Node {
		return topology.Node{Name: name, Path: path, Labels: map[string]string{"model": value}}
	}
	c := clustertest.Of(t, placement.Resources{GPUs: 8, MilliCPU: 4000, Memory: 100 << 30, Named: map[string]int64{"rdma": 1}},
		model("a", "x", "r1", "s"), model("b", "y", "r1", "s"), model("c", "x", "r2", "s"), model("d", "y", "r2", "s"))
	clustertest.Occupy(t, c, 4, "b", "c")
	var avoid placement.NodeSet
	avoid.Add(id(t, c, "a"))
	two := placement.Gang(16, 8).Roles
	for _, tc := range []struct {
		request placement.Request
		scope   placement.Scope
		reason  placement.ReasonCode
		text    string
	}{
		{placement.Gang(32, 8), placement.Scope{}, placement.ReasonTooFewGPUs, "it needs 32 GPUs, and there is room for 24"},
		{placement.Gang(24, 8), placement.Scope{}, placement.ReasonFragmented, "the nodes have room for 2 of 3 workers: each needs 8 GPUs, and the most left on a node is 4 GPUs"},
		{placement.Gang(19, 8), placement.Scope{}, placement.ReasonFragmented, "the nodes have room for 2 of 3 workers: each needs 6 GPUs, and the most left on a node is 4 GPUs"},
		{roles(placement.Role{Count: 5, Each: placement.Resources{Memory: 60 << 30}}), placement.Scope{}, placement.ReasonFragmented,
			"the nodes have room for 4 of 5 workers: each needs 60 GiB of memory, and the most left on a node is 40 GiB of memory"},
		{roles(placement.Role{Count: 1, Each: placement.Resources{Memory: 100<<30 + 1}}), placement.Scope{}, placement.ReasonFragmented,
			"the nodes have room for 0 of 1 worker: each needs 102401 MiB of memory, and the most left on a node is 102400 MiB of memory"},
		{roles(placement.Role{Count: 1, Each: placement.Resources{MilliCPU: 4500}}), placement.Scope{}, placement.ReasonFragmented,
			"the nodes have room for 0 of 1 worker: each needs 4.5 CPUs, and the most left on a node is 4 CPUs"},
		{roles(placement.Role{Count: 1, Each: placement.Resources{Named: map[string]int64{"rdma": 2}}}), placement.Scope{}, placement.ReasonFragmented,
			`the nodes have room for 0 of 1 worker: each needs 2 of "rdma", and the most left on a node is 1 of "rdma"`},
		{roles(placement.Role{Count: 3, WholeNode: true}), placement.Scope{}, placement.ReasonFragmented, "the nodes have room for 2 of 3 workers, for lack of whole nodes"},
		{roles(placement.Role{Count: 1, Each: eightGPUs, Avoid: []string{"a", "d"}}), placement.Scope{}, placement.ReasonUnmatched,
			"nodes that it tolerates and does not avoid have room for 0 of 1 worker"},
		{placement.Gang(16, 8), placement.Scope{Avoid: &avoid}, placement.ReasonOutOfScope, "the room that it needs is on nodes that it may not use now"},
		{placement.Gang(16, 8), placement.Scope{MaxLeaves: 1}, placement.ReasonTooSpread, "it would span 2 leaves, and may span 1"},
		{placement.Request{Roles: two, Within: "tier-0"}, placement.Scope{}, placement.ReasonNoDomain, "the best tier-0 domain r1 has room for 1 of 2 workers"},
		{placement.Request{Roles: two, Within: "tier-2"}, placement.Scope{}, placement.ReasonNoSuchTier, "the topology has no tier-2 domains"},
		{placement.Request{Roles: two, Exclusive: "tier-0"}, placement.Scope{}, placement.ReasonNotExclusive, "idle tier-0 domains have room for 0 of 2 workers"},
		{placement.Request{Roles: two, SameLabel: "model"}, placement.Scope{}, placement.ReasonMixedLabel,
			`the best nodes with one value of label "model" have room for 1 of 2 workers`},
		{roles(two[0], placement.Role{Count: 1, Each: placement.Resources{GPUs: 5}}), placement.Scope{}, placement.ReasonNoCombination,
			"its roles and constraints can each be met, but not together"},
	} {
		b := c.Explain(compile(t, c, tc.request), tc.scope)
		assert.Equal(t, tc.reason, b.Code, tc.text)
		assert.Equal(t, tc.text, b.Error())
	}
	assert.Nil(t, c.Explain(compile(t, c, placement.Gang(16, 8)), placement.Scope{}))
}

func TestSearchSaysWhenItRanOut(t *testing.T) {
	// Each of 40 nodes, no two alike, holds one worker, and there are 41.
	var nodes []placement.Node
	for i := range int64(40) {
		nodes = append(nodes, placement.Node{Name: fmt.Sprint("n", i), Capacity: placement.Resources{Memory: 100 + i}})
	}
	c, err := placement.New(nil, nodes)
	require.NoError(t, err)
	r := roles(placement.Role{Count: 20, Each: placement.Resources{Memory: 90}}, placement.Role{Count: 21, Each: placement.Resources{Memory: 80}})
	assert.Equal(t, placement.ReasonSearchLimit, refusal(t, c, r).Code)
	assert.NoError(t, c.Check(compile(t, c, r)), "what is not proved impossible may wait")
}

func TestLeavesLargerThanTheTopShelf(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, numbered("a", 100), numbered("b", 70), numbered("c", 80))
	assert.Equal(t, []string{"b1"}, place(t, c.Clone(), placement.Gang(1, 8)))
	assert.Equal(t, numbered("c", 75), place(t, c.Clone(), placement.Gang(75*8, 8)))
	assert.Equal(t, slices.Concat(numbered("b", 70), numbered("c", 75)), place(t, c.Clone(), placement.Gang(145*8, 8)))
}
