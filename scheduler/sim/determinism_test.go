package sim_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/scheduler/sim"
)

func TestSameInputsGiveSameBytesInAnyOrder(t *testing.T) {
	for _, baseline := range []sim.Baseline{"", sim.FirstCome, sim.Priority} {
		c := busyDays(t, 2, 5)
		c.Baseline = baseline
		report, log := run(t, c)
		require.Greater(t, report.Jobs.Started, 300)

		rand.New(rand.NewPCG(1, 1)).Shuffle(len(c.Jobs), func(i, j int) { c.Jobs[i], c.Jobs[j] = c.Jobs[j], c.Jobs[i] })
		slices.Reverse(c.Faults)
		jobs := slices.Clone(c.Jobs)
		again, logAgain := run(t, c)
		assert.True(t, log == logAgain, "the logs differ under %q", baseline)
		assert.Equal(t, report, again)
		assert.True(t, slices.Equal(jobs, c.Jobs), "Run changed its input")
	}
}

func TestTagsChangeNoDecision(t *testing.T) {
	c := busyDays(t, 3, 5)
	_, log := run(t, c)
	for i := range c.Jobs {
		c.Jobs[i].Tag = []string{"greedy", "debug", "gang", ""}[i%4]
	}
	_, retagged := run(t, c)
	assert.True(t, log == retagged)
}

// Everything that has not shown itself by the cut is changed: later arrivals
// and faults, the ends of faults under way, and the duration and patience of
// jobs that have not yet run out of them.
func TestTheFutureChangesNoDecision(t *testing.T) {
	const cut = 120_000 * time.Second
	split := func(log string) (past, future []event) {
		events := parseLog(t, log)
		i := slices.IndexFunc(events, func(e event) bool { return e.T >= cut.Seconds() })
		return events[:i], events[i:]
	}
	for seed := range uint64(3) {
		c := busyDays(t, seed, 3)
		_, log := run(t, c)
		past, future := split(log)
		alive := make(map[string]bool)
		for _, e := range future {
			alive[e.Job] = true
		}

		changed := 0
		for i := range c.Jobs {
			switch j := &c.Jobs[i]; {
			case j.Submit >= cut:
				j.Submit, j.GPUs, j.Group = j.Submit+time.Hour, 1+i%24, c.Jobs[0].Group
			case alive[j.ID]:
				j.Duration, j.Patience = j.Duration+day, 0
				changed++
			}
		}
		c.Faults = readFaults(t, "40000,90000,n03,unhealthy\n100000,120000,n07,down\n120000,130000,n01,down")
		_, log = run(t, c)
		pastAgain, otherFuture := split(log)

		require.Greater(t, changed, 10)
		require.Equal(t, past, pastAgain, "seed %d", seed)
		require.NotEqual(t, future[:100], otherFuture[:100])
	}
}
