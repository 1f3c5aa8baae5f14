package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func Example() {
	main()
	// Output:
	//  0h  start  diffusion vision   24 GPUs on gpu1,gpu2,gpu3
	//  0h  start  sweep     vision    8 GPUs on gpu4
	//  1h  evict  sweep     vision    8 GPUs on gpu4
	//  1h  start  eval      language  8 GPUs on gpu4
	//  2h  finish eval      language  8 GPUs on gpu4
	//  2h  start  sweep     vision    8 GPUs on gpu4
	//  4h  evict  diffusion vision   24 GPUs on gpu1,gpu2,gpu3
	//  4h  start  pretrain  language 24 GPUs on gpu1,gpu2,gpu3
	//  7h  finish sweep     vision    8 GPUs on gpu4
	// 12h  finish pretrain  language 24 GPUs on gpu1,gpu2,gpu3
	// 12h  start  diffusion vision   24 GPUs on gpu1,gpu2,gpu3
	// 18h  finish diffusion vision   24 GPUs on gpu1,gpu2,gpu3
	// language used 200 of its 432 GPU-hours
	// vision used 240 of its 144 GPU-hours
}

// Two groups each offer more than their share of the first three days.
func TestBudgetsHoldUnderContention(t *testing.T) {
	const end = 72 * time.Hour
	s := newScheduler(4)
	groups := []fairshare.Group{must(s.ledger.Add("large", 3)), must(s.ledger.Add("small", 1))}
	rng := rand.New(rand.NewPCG(1, 1))
	arrivals := map[time.Duration][]*job{}
	for i := range 180 {
		at := time.Duration(i/6) * time.Hour
		arrivals[at] = append(arrivals[at], &job{
			group: groups[i%2], gpus: 4 << rng.IntN(3),
			protected: time.Duration(rng.IntN(4)) * time.Hour, work: time.Duration(2+rng.IntN(8)) * time.Hour,
		})
	}

	events, got := map[string]int{}, map[fairshare.Group]float64{}
	s.notify = func(event string, j *job) {
		events[event]++
		now := s.ledger.Now()
		if event == "evict" {
			assert.GreaterOrEqual(t, now, j.started+j.protected, "a protected run was evicted")
		}
		if event != "start" && j.protected > 0 && j.started < end {
			got[j.group] += float64(j.gpus) * (min(now, end) - j.started).Hours()
		}
	}
	require.NoError(t, simulate(s, arrivals))

	assert.Equal(t, 180, events["finish"])
	assert.Positive(t, events["evict"])
	assert.Equal(t, 32, s.cluster.FreeGPUs())
	assert.InDelta(t, 0.75, got[groups[0]]/(got[groups[0]]+got[groups[1]]), 0.05)
}

func TestJobThatCanNeverFitIsRefused(t *testing.T) {
	s := newScheduler(4)
	require.Error(t, s.submit(&job{gpus: 40}))
	assert.Empty(t, s.queued)
}

func TestJobsGiveBackTheirShapes(t *testing.T) {
	s := newScheduler(1)
	s.notify = func(string, *job) {}
	refused, finished := &job{gpus: 16}, &job{gpus: 8, work: time.Hour}
	require.Error(t, s.submit(refused))
	require.NoError(t, simulate(s, map[time.Duration][]*job{0: {finished}}))
	assert.ErrorContains(t, s.cluster.Check(refused.shape), "forgotten")
	assert.ErrorContains(t, s.cluster.Check(finished.shape), "forgotten")
}
