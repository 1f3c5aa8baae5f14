package preempt_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
	"github.com/allot-sched/allot/topology"
)

// priced makes candidates that cost their GPUs times up to 30 minutes of work.
func priced(c *placement.Cluster, runs []placement.Allocation, seed uint64) (candidates []preempt.Candidate) {
	random := rand.New(rand.NewPCG(seed, 3))
	for _, run := range runs {
		candidates = append(candidates, preempt.Candidate{Run: run, Cost: int64(c.Shape(run).GPUs()) * (120 + random.Int64N(1800))})
	}
	random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	return candidates
}

// fullCluster returns a cluster with no free GPU, and all its runs as candidates.
func fullCluster(t testing.TB, nodes int) (*placement.Cluster, []preempt.Candidate) {
	c := clustertest.Regular(t, topology.Regular{Nodes: nodes})
	return c, priced(c, clustertest.Fill(t, c, 1), 1)
}

func protectAll(candidates []preempt.Candidate) {
	for i := range candidates {
		candidates[i].ProtectedUntil = time.Duration(i*7919%480+1) * time.Minute
	}
}

func TestSearchesAllocateNothing(t *testing.T) {
	c, candidates := fullCluster(t, 256)
	protectAll(candidates)
	selector := preempt.New(c)
	var plan preempt.Plan
	for _, gpus := range []int{1, 8, 13, 64, 512} {
		shape := must(c.Compile(clustertest.Job(gpus)))
		require.Zero(t, testing.AllocsPerRun(3, func() {
			if !selector.Plan(8*time.Hour, shape, placement.Scope{}, candidates, &plan) ||
				selector.Plan(0, shape, placement.Scope{}, candidates, &plan) ||
				!selector.Earliest(0, shape, placement.Scope{}, candidates, &plan) {
				t.Error("wrong answer")
			}
		}), "%d GPUs", gpus)
	}
}

// BenchmarkPlan chooses among 32 runs of a full cluster, which is too few for
// the larger gangs on the larger clusters, and among all.
func BenchmarkPlan(b *testing.B) {
	for _, nodes := range clustertest.Sizes {
		c, all := fullCluster(b, nodes)
		selector := preempt.New(c)
		for _, gpus := range []int{1, 8, 64, 512} {
			shape := must(c.Compile(clustertest.Job(gpus)))
			for _, candidates := range [][]preempt.Candidate{all[:32], all} {
				b.Run(fmt.Sprintf("nodes=%d/gpus=%d/candidates=%d", nodes, gpus, len(candidates)), func(b *testing.B) {
					var plan preempt.Plan
					selector.Plan(0, shape, placement.Scope{}, candidates, &plan)
					b.ReportAllocs()
					for b.Loop() {
						selector.Plan(0, shape, placement.Scope{}, candidates, &plan)
					}
					b.ReportMetric(float64(len(plan.Victims)), "victims")
				})
			}
		}
	}
}

// BenchmarkEarliest reserves half of a cluster on which every run is protected.
func BenchmarkEarliest(b *testing.B) {
	for _, nodes := range clustertest.Sizes {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			c, candidates := fullCluster(b, nodes)
			protectAll(candidates)
			selector, shape := preempt.New(c), must(c.Compile(clustertest.Job(nodes*4)))
			var plan preempt.Plan
			require.True(b, selector.Earliest(0, shape, placement.Scope{}, candidates, &plan))
			b.ReportAllocs()
			for b.Loop() {
				selector.Earliest(0, shape, placement.Scope{}, candidates, &plan)
			}
		})
	}
}
