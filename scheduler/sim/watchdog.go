package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/allot-sched/allot/scheduler"
)

// watchdog ends a simulation that has no end time and would never finish.
type watchdog struct {
	window time.Duration
	// lastShares is when shares change for the last time.
	lastShares time.Duration
	// progress counts checkpoints and jobs that have ended.
	progress int
	// The first and last run since then that ended with nothing saved, if any.
	wasting               bool
	firstWaste, lastWaste time.Duration
	lastBusy              time.Duration
}

func newWatchdog(c *Config) watchdog {
	w := watchdog{window: cmp.Or(c.Engine.Books.Window, week)}
	for _, b := range c.Budgets {
		for _, change := range b.Changes {
			w.lastShares = max(w.lastShares, change.At)
		}
	}
	return w
}

func (w *watchdog) progressed() {
	w.progress++
	w.wasting = false
}

func (w *watchdog) wasted(now time.Duration) {
	if !w.wasting {
		w.wasting, w.firstWaste = true, now
	}
	w.lastWaste = now
}

// stuck reports whether the jobs that remain will get nowhere. The next event
// from outside the scheduler is at event.
func (w *watchdog) stuck(s *simulation, event time.Duration) bool {
	if event != scheduler.Never {
		w.lastBusy = event
	} else if s.wake == scheduler.Never || s.now > max(w.lastBusy, w.lastShares)+max(w.window, week) {
		return true // Nothing runs, and nothing will make a job start.
	}
	// Jobs have interrupted each other for a window. A run that has lasted
	// through it all is getting somewhere, even though it has not saved.
	return w.wasting && w.lastWaste == s.now && w.lastWaste-w.firstWaste >= w.window &&
		!slices.ContainsFunc(s.running, func(a appointment) bool { return a.job.started < w.firstWaste })
}
