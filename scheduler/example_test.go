package scheduler_test

import (
	"bytes"
	"fmt"
	"log"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/scheduler"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// oneNode is a pool of 8 GPUs that two groups share.
func oneNode(now time.Duration) *scheduler.Engine {
	engine, err := scheduler.New(scheduler.Config{}, now)
	check(err)
	check(engine.SetNode(placement.Node{Name: "gpu1", Capacity: placement.Resources{GPUs: 8}}))
	check(engine.SetBudgets([]scheduler.Budget{{Group: "language", Share: 1}, {Group: "vision", Share: 1}}))
	return engine
}

func Example() {
	engine := oneNode(0)
	schedule := func() {
		decisions, _ := engine.Schedule()
		for _, d := range decisions {
			fmt.Println(engine.Now(), d.Action, d.Job)
		}
	}
	request := placement.Gang(8, 8)
	check(engine.Submit(scheduler.Job{ID: "pretrain", Group: "language", Request: request, MinRuntime: 8 * time.Hour, Resumable: true}))
	schedule()

	check(engine.Advance(10 * time.Minute))
	check(engine.Submit(scheduler.Job{ID: "video", Group: "vision", Request: request, MinRuntime: time.Hour}))
	schedule()
	reason, err := engine.Explain("video")
	check(err)
	fmt.Println("video waits:", reason.Code, reason.Remaining)

	check(engine.Advance(8 * time.Hour))
	schedule()
	// The GPUs change hands only when the victim's exit is confirmed.
	check(engine.Advance(8*time.Hour + 20*time.Second))
	_, err = engine.End("pretrain", 1, scheduler.Interrupted)
	check(err)
	schedule()

	// Output:
	// 0s start pretrain
	// video waits: protected 7h50m0s
	// 8h0m0s evict pretrain
	// 8h0m20s start video
}

// An engine takes over a live cluster from the caller's own database.
func ExampleEngine_Adopt() {
	engine := oneNode(-7 * 24 * time.Hour)
	check(engine.Advance(0))
	check(engine.AddUsage(scheduler.Usage{Group: "vision", Units: 8, From: -48 * time.Hour, To: -6 * time.Hour}))
	check(engine.Adopt(
		scheduler.Job{ID: "video", Group: "vision", Request: placement.Gang(2, 8), MinRuntime: 4 * time.Hour},
		scheduler.History{Submitted: -time.Hour, Started: -time.Hour, Ranks: []placement.Rank{{Node: "gpu1", GPUs: 0b11}}},
	))

	job, _ := engine.Job("video")
	group, _ := engine.Group("vision")
	fmt.Printf("protected for %v more; %.0f%% of the budget used\n", job.ProtectedUntil, 100*group.Standing.Ratio)
	// Output: protected for 3h0m0s more; 51% of the budget used
}

// A snapshot and the records after it restore an engine.
func ExampleRestore() {
	engine := oneNode(0)
	engine.Records() // The snapshot covers these.
	var snapshot bytes.Buffer
	_, err := engine.WriteTo(&snapshot)
	check(err)
	check(engine.Submit(scheduler.Job{ID: "video", Group: "vision", Request: placement.Gang(2, 8)}))
	engine.Schedule()

	restored, err := scheduler.Restore(&snapshot)
	check(err)
	for _, record := range engine.Records() {
		check(restored.Apply(record))
	}
	job, _ := restored.Job("video")
	fmt.Println(job.State, job.Ranks[0].Node, job.Ranks[0].GPUs)
	// Output: running gpu1 0,1
}
