package peers

import (
	"fmt"
	"testing"

	schdcache "sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/scheduler/preemption"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
	"github.com/allot-sched/allot/topology"
)

// BenchmarkPlace times our find, take and release against Kueue's find alone.
func BenchmarkPlace(b *testing.B) {
	for _, nodes := range []int{1024, 12800} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			s := newScene(b, topology.Regular{Nodes: nodes}, clustertest.Fragment, 1)
			b.Run("gang=8", func(b *testing.B) { s.benchmarkPlace(b, sequence(24, 8, "", "tier-0", "tier-1")) })
			b.Run("gang=64", func(b *testing.B) { s.benchmarkPlace(b, sequence(24, 64, "", "tier-1")) })
		})
	}
}

func (s *scene) benchmarkPlace(b *testing.B, requests []placement.Request) {
	var ours []*placement.Shape
	var theirs []schdcache.WorkloadTASRequests
	for _, r := range requests {
		s.check(b, r, nil, s.place(b, r))
		s.check(b, r, nil, s.kueue.place(r))
		ours, theirs = append(ours, s.compile(b, r)), append(theirs, tasRequests(r))
	}
	b.Run("impl=allot", func(b *testing.B) {
		var p placement.Placement
		for i := 0; b.Loop(); i++ {
			shape := ours[i%len(ours)]
			if !s.cluster.Find(shape, placement.Scope{}, &p) {
				b.Fatal("refused")
			}
			run, err := s.cluster.Take(shape, &p)
			if err != nil {
				b.Fatal(err)
			}
			if err := s.cluster.Release(run); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("impl=kueue", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			if s.kueue.queue.FindTopologyAssignmentsForWorkload(theirs[i%len(theirs)]).Failure() != nil {
				b.Fatal("refused")
			}
		}
	})
}

// BenchmarkPreempt chooses victims for 8 nodes in one leaf of a full cluster,
// on which every run may be evicted.
func BenchmarkPreempt(b *testing.B) {
	b.Run("nodes=1024", func(b *testing.B) {
		s := newScene(b, topology.Regular{Nodes: 1024}, clustertest.Fill, 1)
		var ours []*placement.Shape
		var theirs []func() []*preemption.Target
		for _, r := range sequence(4, 8, "tier-0") {
			victims, nodes := s.evict(b, r)
			s.check(b, r, victims, nodes)
			victims, nodes = s.kueue.evict(b, r)
			s.check(b, r, victims, nodes)
			ours, theirs = append(ours, s.compile(b, r)), append(theirs, s.kueue.victimSearch(b, r))
		}
		b.Run("impl=allot", func(b *testing.B) {
			selector := preempt.New(s.cluster)
			var plan preempt.Plan
			for i := 0; b.Loop(); i++ {
				if !selector.Plan(0, ours[i%len(ours)], placement.Scope{}, s.candidates, &plan) {
					b.Fatal("no plan")
				}
			}
		})
		b.Run("impl=kueue", func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if len(theirs[i%len(theirs)]()) == 0 {
					b.Fatal("no plan")
				}
			}
		})
	})
}
