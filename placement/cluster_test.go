package placement_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

func TestBadNodesAreRefused(t *testing.T) {
	for want, nodes := range map[string][]placement.Node{
		"a node has no name":                              {{}},
		`node "a" is given twice`:                         {{Name: "a"}, {Name: "a"}},
		`node "a" has 65 GPUs: a node has 0 to 64`:        {{Name: "a", Capacity: placement.Resources{GPUs: 65}}},
		`node "a" has -1 milli-CPU: want 0 to 2^50`:       {{Name: "a", Capacity: placement.Resources{MilliCPU: -1}}},
		`node "a" has -2 of resource "x": want 0 to 2^50`: {{Name: "a", Capacity: placement.Resources{Named: map[string]int64{"x": -2}}}},
	} {
		_, err := placement.New(nil, nodes)
		assert.EqualError(t, err, want)
	}
}

func TestSixtyFourGPUsOnANode(t *testing.T) {
	c := clustertest.Racks(t, placement.Resources{GPUs: 64}, []string{"a"})
	a, err := c.Place(placement.Gang(64, 64))
	require.NoError(t, err)
	assert.Equal(t, ^placement.GPUSet(0), c.Workers(a)[0].GPUs)
	assert.Zero(t, c.FreeGPUs())
}

func TestHandlesGoStale(t *testing.T) {
	c, err := placement.New(nil, []placement.Node{{Name: "old", Capacity: eightGPUs}})
	require.NoError(t, err)
	old, first := id(t, c, "old"), clustertest.Occupy(t, c, 1, "old")
	assert.EqualError(t, c.RemoveNode("old"), `node "old" still has 1 worker`)
	require.NoError(t, c.Release(first))
	var avoid placement.NodeSet
	avoid.Add(old)
	require.NoError(t, c.RemoveNode("old"))
	require.NoError(t, c.SetNode(placement.Node{Name: "new", Capacity: eightGPUs}))
	second := clustertest.Occupy(t, c, 1, "new")
	require.Equal(t, []int{old.Index(), first.Index()}, []int{id(t, c, "new").Index(), second.Index()})

	assert.ErrorIs(t, c.SetOpen(old, false), placement.ErrStale)
	assert.ErrorIs(t, c.SetOpen(placement.NodeID{}, false), placement.ErrStale)
	assert.ErrorIs(t, c.Release(first), placement.ErrStale)
	assert.ErrorIs(t, c.Release(placement.Allocation{}), placement.ErrStale)
	assert.ErrorIs(t, c.Undo(placement.Mark{}), placement.ErrStale)
	assert.Empty(t, c.Name(old))
	assert.Nil(t, c.Ranks(first))
	assert.Nil(t, c.Shape(first))
	assert.Equal(t, -1, c.DomainOf(old, "tier-0"))
	assert.True(t, c.Find(compile(t, c, placement.Gang(1, 8)), placement.Scope{Avoid: &avoid}, new(placement.Placement)),
		"the new node is not the one to avoid")
}

func TestTakeIsAtomicAndNamesTheConflict(t *testing.T) {
	c := clustertest.Racks(t, placement.Resources{GPUs: 8, MilliCPU: 10}, []string{"a", "b"})
	shape := compile(t, c, roles(placement.Role{Count: 2, Each: placement.Resources{GPUs: 2, MilliCPU: 6}}))
	clustertest.Occupy(t, c, 1, "b")
	for want, second := range map[string]placement.Rank{
		`rank 1: conflict: GPUs 0 of node "b" are in use`:      {Node: "b", GPUs: 0b11},
		`rank 1: conflict: GPUs 1 of node "a" are in use`:      {Node: "a", GPUs: 0b110},
		`rank 1: GPUs 7,8 on node "b", which has 8`:            {Node: "b", GPUs: 0b11 << 7},
		`rank 1: 1 GPU on node "b", where its role asks for 2`: {Node: "b", GPUs: 0b10},
		`rank 1: no node is named "c"`:                         {Node: "c", GPUs: 0b11},
		`rank 1 has role 3, and the request has 1 role`:        {Node: "b", Role: 3, GPUs: 0b110},
	} {
		_, err := c.Adopt(shape, []placement.Rank{{Node: "a", GPUs: 0b11}, second})
		assert.EqualError(t, err, want)
		assert.Equal(t, placement.Resources{GPUs: 8, MilliCPU: 10}, c.Free(id(t, c, "a")))
	}
	_, err := c.Adopt(shape, nil)
	assert.EqualError(t, err, "0 ranks given for a request of 2")

	// Too little CPU stops Take, but what already runs is a fact.
	a := id(t, c, "a")
	p := placement.Placement{Workers: []placement.Worker{{Node: a, GPUs: 0b11}, {Node: a, GPUs: 0b1100}}}
	_, err = c.Take(shape, &p)
	assert.ErrorIs(t, err, placement.ErrConflict)
	_, err = c.Adopt(shape, c.RanksOf(&p))
	assert.NoError(t, err)
}

func TestTakeIgnoresTheConditionOfNodes(t *testing.T) {
	c := clustertest.Racks(t, placement.Resources{GPUs: 8, MilliCPU: 10}, []string{"a"})
	shape, a := compile(t, c, roles(placement.Role{Count: 1, Each: placement.Resources{GPUs: 8, MilliCPU: 10}})), id(t, c, "a")
	var p placement.Placement
	require.True(t, c.Find(shape, placement.Scope{}, &p))
	require.NoError(t, c.SetBadGPUs(a, 0b1))
	require.NoError(t, c.SetHeld(a, placement.Resources{GPUs: 3, MilliCPU: 99}, 0b10))
	assert.Equal(t, []int{8, 4, 4}, []int{c.TotalGPUs(), c.OpenGPUs(), c.FreeGPUs()})
	require.NoError(t, c.SetOpen(a, false))
	assert.Equal(t, []int{8, 0, 0}, []int{c.TotalGPUs(), c.OpenGPUs(), c.FreeGPUs()})
	_, err := c.Take(shape, &p)
	assert.NoError(t, err)
}

func TestStructureIsFixedDuringAWhatIf(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, []string{"a"})
	mark := c.Mark()
	assert.Error(t, c.SetNode(placement.Node{Name: "b"}))
	assert.Error(t, c.RemoveNode("a"))
	assert.Error(t, c.SetTopology(nil))
	require.NoError(t, c.Commit(mark))
	assert.NoError(t, c.RemoveNode("a"))
}

func TestViewsDoNotChange(t *testing.T) {
	c := clustertest.Regular(t, topology.Regular{Nodes: 200})
	before := c.View()
	name := place(t, c, placement.Gang(8, 8))[0]
	require.NoError(t, c.RemoveNode("node200"))
	assert.Same(t, before, c.View())
	c.Publish()
	free := func(v *placement.View) []int {
		status, _ := v.Status(id(t, c, name))
		return []int{status.Free.GPUs, v.FreeGPUs(), v.OpenGPUs(), v.TotalGPUs(), len(slices.Collect(v.Nodes()))}
	}
	assert.Equal(t, []int{8, 1600, 1600, 1600, 200}, free(before))
	assert.Equal(t, []int{0, 1584, 1592, 1592, 199}, free(c.View()))
}

func TestNodeSet(t *testing.T) {
	ids := slices.Collect(clustertest.Regular(t, topology.Regular{Nodes: 200}).Nodes())
	var a, b placement.NodeSet
	a.Add(ids[3])
	a.Add(placement.NodeID{})
	b.Add(ids[150])
	b.Add(ids[70])
	a.Union(&b)
	a.Union(nil)
	a.Remove(ids[70])
	b.CopyFrom(&a)
	a.Clear()
	a.Add(ids[199])
	assert.Equal(t, []placement.NodeID{ids[199]}, slices.Collect(a.All()))
	assert.Equal(t, []placement.NodeID{ids[3], ids[150]}, slices.Collect(b.All()))
	assert.Equal(t, 2, b.Len())
	assert.False(t, b.Has(placement.NodeID{}))
	assert.Zero(t, (*placement.NodeSet)(nil).Len())
}

func TestGPUSetAsJSON(t *testing.T) {
	var set placement.GPUSet
	require.NoError(t, json.Unmarshal([]byte("[63, 0, 4]"), &set))
	text, err := json.Marshal([]placement.GPUSet{set, 0})
	require.NoError(t, err)
	assert.Equal(t, "[[0,4,63],[]]", string(text))
	assert.EqualError(t, json.Unmarshal([]byte("[64]"), &set), "GPU index 64: want 0 to 63")
	assert.Error(t, json.Unmarshal([]byte("5"), &set))
}
