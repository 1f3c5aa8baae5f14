package peers

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
	"github.com/allot-sched/allot/topology"
)

// scene is one cluster and its occupancy, on both sides.
type scene struct {
	cluster    *placement.Cluster
	candidates []preempt.Candidate
	kueue      *kueueSide
}

// occupy is clustertest.Fragment or clustertest.Fill.
type occupy func(testing.TB, *placement.Cluster, uint64) []placement.Allocation

func newScene(t testing.TB, shape topology.Regular, fill occupy, seed uint64) *scene {
	s := &scene{cluster: clustertest.Regular(t, shape)}
	runs := fill(t, s.cluster, seed)
	for _, run := range runs {
		s.candidates = append(s.candidates, preempt.Candidate{Run: run, Cost: int64(s.cluster.Shape(run).GPUs())})
	}
	s.kueue = mirror(t, s.cluster, runs)
	return s
}

// gang returns a request for one of four worker shapes. Each needs over half a
// node, so that neither side puts two on one.
func gang(nodes, worker int) placement.Request {
	r := clustertest.Job([]int{8, 8, 7, 6}[worker])
	r.Roles[0].Count = nodes
	r.Roles[0].Each.Memory += int64(worker) << 30
	return r
}

// sequence returns requests for a number of nodes, in which the worker shape and
// the required tier vary. Those that require none prefer a leaf.
func sequence(n, nodes int, tiers ...string) (requests []placement.Request) {
	for i := range n {
		r := gang(nodes, i%4)
		if r.Within = tiers[i/4%len(tiers)]; r.Within == "" {
			r.Prefer = "tier-0"
		}
		requests = append(requests, r)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(n, func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	return requests
}

func (s *scene) compile(t testing.TB, r placement.Request) *placement.Shape {
	shape, err := s.cluster.Compile(r)
	require.NoError(t, err)
	return shape
}

func (s *scene) byRole(r placement.Request, p *placement.Placement) [][]string {
	nodes := make([][]string, len(r.Roles))
	for _, rank := range s.cluster.RanksOf(p) {
		nodes[rank.Role] = append(nodes[rank.Role], rank.Node)
	}
	return nodes
}

// place returns the nodes of each role, or nil if we refuse.
func (s *scene) place(t testing.TB, r placement.Request) [][]string {
	var p placement.Placement
	if !s.cluster.Find(s.compile(t, r), placement.Scope{}, &p) {
		return nil
	}
	return s.byRole(r, &p)
}

// evict returns our victims for a request, and its nodes once they are gone.
func (s *scene) evict(t testing.TB, r placement.Request) ([]placement.Allocation, [][]string) {
	var plan preempt.Plan
	require.True(t, preempt.New(s.cluster).Plan(0, s.compile(t, r), placement.Scope{}, s.candidates, &plan))
	return plan.Victims, s.byRole(r, &plan.Placement)
}

// check fails unless either side's answer is legal once its victims are gone,
// and returns the leaves that it spans.
func (s *scene) check(t testing.TB, r placement.Request, victims []placement.Allocation, nodes [][]string) int {
	c, tree := s.cluster, s.cluster.Topology()
	mark := c.Mark()
	for _, v := range victims {
		require.NoError(t, c.Release(v))
	}
	domains := func(names []string, tier int) int {
		seen := map[int]bool{}
		for _, name := range names {
			i, _ := tree.Index(name)
			seen[tree.DomainOf(i, tier)] = true
		}
		return len(seen)
	}
	require.Len(t, nodes, len(r.Roles))
	for i, role := range r.Roles {
		require.Len(t, nodes[i], role.Count)
		for _, name := range nodes[i] {
			id, _ := c.Lookup(name)
			free := c.Free(id)
			require.True(t, free.GPUs >= role.Each.GPUs && free.MilliCPU >= role.Each.MilliCPU && free.Memory >= role.Each.Memory, "%s is too full", name)
		}
		if tier, ok := topology.ParseTier(r.Within + role.Within); ok {
			require.Equal(t, 1, domains(nodes[i], tier))
		}
	}
	require.NoError(t, c.Undo(mark))
	all := slices.Sorted(slices.Values(slices.Concat(nodes...)))
	require.Len(t, slices.Compact(slices.Clone(all)), len(all), "a node is used twice")
	return domains(all, 0)
}
