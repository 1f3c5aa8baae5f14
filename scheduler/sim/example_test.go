package sim_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/allot-sched/allot/scheduler/sim"
	"github.com/allot-sched/allot/topology"
)

// Unbudgeted work fills an idle node, and makes way for a job with a budget.
func Example() {
	trace, err := sim.ReadJobs("jobs.csv", strings.NewReader(`
id,    submit, group,    gpus, duration, min_runtime
sweep, 0,      vision,   2,    1h,       0
train, 40m,    language, 2,    10m,      1h`), sim.ReadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	tree, err := topology.Generate(topology.Regular{Nodes: 1})
	if err != nil {
		log.Fatal(err)
	}
	report, err := sim.Run(context.Background(), sim.Config{Topology: tree, GPUsPerNode: 2, Jobs: trace.Jobs, Events: os.Stdout})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("waited %v s; %v%% of GPU time lost\n", *report.WaitP50S, *report.LostWorkPct)
	// Output:
	// {"t":0,"event":"start","job":"sweep","gpus":{"node1":[0,1]}}
	// {"t":2400,"event":"evict","job":"sweep","cause":"unbudgeted","for":"train"}
	// {"t":2420,"event":"end","job":"sweep","outcome":"interrupted"}
	// {"t":2420,"event":"start","job":"train","gpus":{"node1":[0,1]}}
	// {"t":3140,"event":"end","job":"train","outcome":"finished"}
	// {"t":3140,"event":"start","job":"sweep","gpus":{"node1":[0,1]}}
	// {"t":5060,"event":"end","job":"sweep","outcome":"finished"}
	// waited 20 s; 12.25% of GPU time lost
}

// The same made-up month, under the engine and under first-come order.
func ExampleMonth() {
	tree, err := topology.Generate(topology.Regular{Nodes: 16})
	if err != nil {
		log.Fatal(err)
	}
	config, err := sim.Month(sim.Workload{Topology: tree})
	if err != nil {
		log.Fatal(err)
	}
	for _, config.Baseline = range []sim.Baseline{"", sim.FirstCome} {
		report, err := sim.Run(context.Background(), config)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: every large gang started within a day: %v\n", report.Name, *report.GangWaitMaxH < 24)
	}
	// Output:
	// allot: every large gang started within a day: true
	// first-come: every large gang started within a day: false
}
