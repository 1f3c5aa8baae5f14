package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// However a group splits, labels or resubmits its jobs, an honest rival that
// wants the whole pool loses only what the ways around standing allow: the
// group's share for starvation, 1.5 times that for reservations, and the
// express cap.
func TestNoWayOfSubmittingGainsMoreThanABound(t *testing.T) {
	const gpus, share, expressCap, span = 64, 8, 4, 14 * day
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := pool{nodes: gpus / perNode, shares: map[string]float64{"honest": gpus - share, "cheat": share}}.world(t)
		w.submitMany(gpus/4, "h", "honest", 4, protected(4*hour))
		tactics := make([]*task, 1+r.IntN(3))
		for i := range tactics {
			tactics[i] = newTask("", "cheat", pick(r, 1, 2, 8, 16, 32, 64), protected(pick(r, 0, 15*minute, hour, 8*hour)),
				lasting(pick(r, 2*hour, 8*hour, forever)), graceOf(pick(r, grace, 15*minute)), saving(pick(r, 0, 39*minute, 5*hour)))
			tactics[i].Resumable = pick(r, true, false)
		}
		resubmit, owners := pick(r, true, false), pick(r, 1, 100)
		var last []*task
		for round := 0; w.Now() < span; round++ {
			for _, k := range last {
				if !k.done && (resubmit || k.ranks == nil) {
					require.NoError(t, w.Cancel(k.ID))
				}
			}
			last = last[:0]
			for i := range 4 * len(tactics) {
				k := *tactics[i%len(tactics)]
				k.ID, k.Owner = fmt.Sprint(round, "-", i), fmt.Sprint((round+i)%owners)
				require.NoError(t, w.Submit(k.Job))
				w.tasks[k.ID], last = &k, append(last, &k)
			}
			w.run(12 * time.Hour)
		}
		held := w.gpuHours("cheat") / span.Hours()
		require.LessOrEqual(t, held, 2.5*share+expressCap, "seed %d", seed)
	}
}
