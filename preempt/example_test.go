package preempt_test

import (
	"fmt"
	"log"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Three nodes are full, and a job of two nodes arrives.
func Example() {
	eight := placement.Resources{GPUs: 8}
	cluster := must(placement.New(nil, []placement.Node{
		{Name: "a", Capacity: eight}, {Name: "b", Capacity: eight}, {Name: "c", Capacity: eight},
	}))
	names := map[placement.Allocation]string{}
	var candidates []preempt.Candidate
	start := func(name string, cost int64, protectedUntil time.Duration) {
		run := must(cluster.Place(placement.Gang(8, 8)))
		names[run] = name
		candidates = append(candidates, preempt.Candidate{Run: run, Cost: cost, ProtectedUntil: protectedUntil})
	}
	start("sweep", 10, 0)
	start("eval", 30, 2*time.Hour)
	start("pretrain", 20, 8*time.Hour)

	shape := must(cluster.Compile(placement.Gang(16, 8)))
	selector, now := preempt.New(cluster), time.Hour
	var plan preempt.Plan
	if !selector.Plan(now, shape, placement.Scope{}, candidates, &plan) {
		fmt.Println("not now: short by", plan.Short)
	}
	if selector.Earliest(now, shape, placement.Scope{}, candidates, &plan) {
		fmt.Println("at", plan.Start, "for a cost of", plan.Cost)
		for _, victim := range plan.Victims {
			fmt.Println("evict", names[victim])
		}
	}
	// Output:
	// not now: short by 1
	// at 2h0m0s for a cost of 40
	// evict sweep
	// evict eval
}
