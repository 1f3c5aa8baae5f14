package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allot-sched/allot/scheduler"
)

func TestAgendaAgreesWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h agenda
		jobs, due := make([]job, 20), make(map[int]time.Duration)
		for range 200 {
			i := rapid.IntRange(0, len(jobs)-1).Draw(t, "job")
			jobs[i].arrival = i
			if at := time.Duration(rapid.IntRange(-5, 10).Draw(t, "at")); at < 0 {
				h.remove(&jobs[i])
				delete(due, i)
			} else {
				h.set(&jobs[i], at)
				due[i] = at
			}
			first, next := -1, scheduler.Never
			for i := range jobs {
				if at, ok := due[i]; ok && at < next {
					first, next = i, at
				}
			}
			require.Equal(t, next, h.next())
			if first >= 0 {
				require.Equal(t, first, h.first().arrival)
			}
		}
	})
}
