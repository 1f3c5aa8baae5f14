package sim

import (
	"time"

	"github.com/allot-sched/allot/scheduler"
)

// agenda is a heap of jobs by the time of their next event, and then by
// arrival. A job is in at most one agenda.
type agenda []appointment

type appointment struct {
	at  time.Duration
	job *job
}

func (a appointment) before(b appointment) bool {
	return a.at < b.at || a.at == b.at && a.job.arrival < b.job.arrival
}

func (h agenda) next() time.Duration {
	if len(h) == 0 {
		return scheduler.Never
	}
	return h[0].at
}

func (h agenda) first() *job { return h[0].job }

// set adds a job, or moves it.
func (h *agenda) set(j *job, at time.Duration) {
	if j.slot == 0 {
		*h = append(*h, appointment{})
		j.slot = len(*h)
	}
	h.place(j.slot-1, appointment{at, j})
}

func (h *agenda) remove(j *job) {
	if j.slot == 0 {
		return
	}
	hole, n := j.slot-1, len(*h)-1
	last := (*h)[n]
	(*h)[n], *h, j.slot = appointment{}, (*h)[:n], 0
	if hole < n {
		h.place(hole, last)
	}
}

// place moves the hole at i to where a belongs, and fills it.
func (h agenda) place(i int, a appointment) {
	put := func(a appointment, next int) {
		h[i], a.job.slot = a, i+1
		i = next
	}
	for i > 0 && a.before(h[(i-1)/2]) {
		put(h[(i-1)/2], (i-1)/2)
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(a) {
			break
		}
		put(h[child], child)
	}
	put(a, i)
}
