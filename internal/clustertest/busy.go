package clustertest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

// Sizes are the numbers of nodes that benchmarks run on.
var Sizes = []int{128, 1024, 12800}

// Every node of a regular cluster has 8 GPUs, and for each of them this much.
const (
	MilliCPUPerGPU = 16_000
	MemoryPerGPU   = 256 << 30
)

// PoolLabel is on every node of a regular cluster with the value Pool, and
// every request of Job selects it.
const (
	PoolLabel = "pool"
	Pool      = "training"
)

// Job returns placement.Gang for nodes of 8 GPUs, with CPU, memory and a selector.
func Job(gpus int) placement.Request {
	r := placement.Gang(gpus, 8)
	for i := range r.Roles {
		role := &r.Roles[i]
		role.Each.MilliCPU = int64(role.Each.GPUs) * MilliCPUPerGPU * 3 / 4
		role.Each.Memory = int64(role.Each.GPUs) * MemoryPerGPU * 3 / 4
		role.Selector.Labels = map[string]string{PoolLabel: Pool}
	}
	return r
}

// Regular returns an idle cluster of nodes with 8 GPUs.
func Regular(t testing.TB, shape topology.Regular) *placement.Cluster {
	tree, err := topology.Generate(shape)
	require.NoError(t, err)
	return Idle(t, tree)
}

// Idle returns a cluster of a tree's nodes, each as in a regular cluster.
func Idle(t testing.TB, tree *topology.Tree) *placement.Cluster {
	nodes := make([]placement.Node, tree.Len())
	for i := range nodes {
		nodes[i] = placement.Node{
			Name:     tree.Node(i).Name,
			Capacity: placement.Resources{GPUs: 8, MilliCPU: 8 * MilliCPUPerGPU, Memory: 8 * MemoryPerGPU},
			Labels:   map[string]string{PoolLabel: Pool},
		}
	}
	c, err := placement.New(tree, nodes)
	require.NoError(t, err)
	return c
}

// Fragment puts a job on about 60% of the nodes of an idle regular cluster, at
// random. Half of them take the whole node, and the others 1 to 7 GPUs.
func Fragment(t testing.TB, c *placement.Cluster, seed uint64) (runs []placement.Allocation) {
	random := rand.New(rand.NewPCG(seed, 1))
	for _, n := range c.Topology().Nodes() {
		if gpus := min(1+random.IntN(14), 8); random.IntN(10) < 6 {
			shape, err := c.Compile(Job(gpus))
			require.NoError(t, err)
			run, err := c.Adopt(shape, []placement.Rank{{Node: n.Name, GPUs: 1<<gpus - 1}})
			require.NoError(t, err)
			runs = append(runs, run)
		}
	}
	return runs
}

// Fill takes every GPU of an idle regular cluster with jobs of 1 to 64 GPUs. It
// ends and replaces a third of them a few times, so that gangs interleave as
// they do on a cluster that has run for a while.
func Fill(t testing.TB, c *placement.Cluster, seed uint64) (runs []placement.Allocation) {
	random := rand.New(rand.NewPCG(seed, 2))
	sizes := []int{1, 1, 2, 4, 8, 8, 8, 8, 16, 32, 64}
	shapes := map[int]*placement.Shape{}
	for _, gpus := range sizes {
		shape, err := c.Compile(Job(gpus))
		require.NoError(t, err)
		shapes[gpus] = shape
	}
	var p placement.Placement
	for range 4 {
		random.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
		for _, run := range runs[:len(runs)/3] {
			require.NoError(t, c.Release(run))
		}
		for runs = runs[len(runs)/3:]; c.FreeGPUs() > 0; {
			if shape := shapes[sizes[random.IntN(len(sizes))]]; c.Find(shape, placement.Scope{}, &p) {
				run, err := c.Take(shape, &p)
				require.NoError(t, err)
				runs = append(runs, run)
			}
		}
	}
	return runs
}

// Racks returns an idle cluster under one spine. Each argument lists the nodes
// of a rack, named r1, r2 and so on.
func Racks(t testing.TB, each placement.Resources, racks ...[]string) *placement.Cluster {
	var paths []topology.Node
	for i, rack := range racks {
		for _, name := range rack {
			paths = append(paths, topology.Node{Name: name, Path: []string{fmt.Sprint("r", i+1), "spine"}})
		}
	}
	return Of(t, each, paths...)
}

// Of returns an idle cluster of equal nodes.
func Of(t testing.TB, each placement.Resources, paths ...topology.Node) *placement.Cluster {
	tree, err := topology.Build(paths)
	require.NoError(t, err)
	var nodes []placement.Node
	for _, n := range paths {
		nodes = append(nodes, placement.Node{Name: n.Name, Capacity: each, Labels: n.Labels})
	}
	c, err := placement.New(tree, nodes)
	require.NoError(t, err)
	return c
}

// Occupy books one run that has the lowest free GPUs of each named node.
func Occupy(t testing.TB, c *placement.Cluster, gpus int, nodes ...string) placement.Allocation {
	shape, err := c.Compile(placement.Request{Roles: []placement.Role{{Count: len(nodes), Each: placement.Resources{GPUs: gpus}}}})
	require.NoError(t, err)
	var ranks []placement.Rank
	for _, name := range nodes {
		id, _ := c.Lookup(name)
		status, _ := c.Status(id)
		ranks = append(ranks, placement.Rank{Node: name, GPUs: (1<<gpus - 1) << status.TakenGPUs.Len()})
	}
	run, err := c.Adopt(shape, ranks)
	require.NoError(t, err)
	return run
}

// NodesOf lists the node of each rank.
func NodesOf(ranks []placement.Rank) (names []string) {
	for _, r := range ranks {
		names = append(names, r.Node)
	}
	return names
}
