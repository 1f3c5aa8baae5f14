package sim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/scheduler/sim"
	"github.com/allot-sched/allot/topology"
)

const day = 24 * time.Hour

// cluster has nodes n1, n2 and so on, padded to one width, four to a leaf.
func cluster(t testing.TB, nodes int) *topology.Tree {
	tree, err := topology.Generate(topology.Regular{Nodes: nodes, Fanout: []int{4}, Prefix: "n"})
	require.NoError(t, err)
	return tree
}

func readJobs(t testing.TB, csv string) []sim.Job {
	trace, err := sim.ReadJobs("jobs.csv", strings.NewReader(csv), sim.ReadOptions{})
	require.NoError(t, err)
	return trace.Jobs
}

func readFaults(t testing.TB, rows string) []sim.Fault {
	faults, err := sim.ReadFaults("faults.csv", strings.NewReader("start,end,node,kind\n"+rows), time.Time{})
	require.NoError(t, err)
	return faults
}

func run(t testing.TB, c sim.Config) (report *sim.Report, log string) {
	var events bytes.Buffer
	c.Events = &events
	report, err := sim.Run(t.Context(), c)
	require.NoError(t, err)
	return report, events.String()
}

type event struct {
	T          float64
	Event, Job string
	GPUs       map[string][]int
}

func parseLog(t testing.TB, log string) []event {
	var events []event
	for line := range strings.Lines(log) {
		var e event
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return events
}

// transcript shortens a log to "0 start a; 20 end a".
func transcript(t testing.TB, log string) string {
	var parts []string
	for _, e := range parseLog(t, log) {
		parts = append(parts, fmt.Sprint(e.T, " ", e.Event, " ", e.Job))
	}
	return strings.Join(parts, "; ")
}

// busyDays is the start of a generated month on a small, overloaded cluster.
func busyDays(t testing.TB, seed uint64, days time.Duration) sim.Config {
	c, err := sim.Month(sim.Workload{Topology: cluster(t, 12), Load: 1.5, Seed: seed})
	require.NoError(t, err)
	c.Until = days * day
	c.Faults = readFaults(t, "40000,90000,n03,unhealthy\n100000,150000,n07,down\n300000,340000,n01,down")
	return c
}
