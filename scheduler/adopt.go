package scheduler

import (
	"fmt"
	"slices"
	"time"
)

// Adopt takes over a job that already runs or waits, from the caller's own
// records. A run is charged from its start and keeps what is left of its
// protection; it is a fact, so no limit of the policy refuses it. Adopt
// waiting jobs in the order in which they should queue.
func (e *Engine) Adopt(job Job, history History) error {
	if len(history.Ranks) == 0 {
		if err := e.Check(job); err != nil {
			return err
		}
	}
	history.Ranks = slices.Clone(history.Ranks)
	return jobError(job.ID, e.commit(Record{Kind: RecordSubmitted, Name: job.ID, Job: &job, History: &history}))
}

func (e *Engine) applyHistory(j *job, h *History) error {
	j.submitted, j.attempt = h.Submitted.Truncate(time.Millisecond), int32(h.Attempt)
	started := h.Started.Truncate(time.Millisecond)
	if j.submitted > e.now || len(h.Ranks) > 0 && started > e.now {
		return fmt.Errorf("its history lies after now (%v)", e.now)
	}
	if oldest := e.now - longestHistory; j.submitted < oldest || len(h.Ranks) > 0 && started < oldest {
		return fmt.Errorf("its history lies over 100 years before now (%v)", e.now)
	}
	if h.Attempt < 0 || h.Attempt > 1<<30 {
		return fmt.Errorf("attempt %d is out of range", h.Attempt)
	}
	if len(h.Ranks) == 0 {
		if h.Attempt == 0 {
			j.waitingSince = j.submitted
		}
		return nil
	}
	for _, rank := range h.Ranks {
		if n := e.nodes[rank.Node]; n != nil && n.lentGPUs()&rank.GPUs != 0 {
			return fmt.Errorf("GPUs %v of node %q are still in use by a run that is stopping", rank.GPUs, n.Name)
		}
	}
	r, err := e.newRun(j, h.Ranks)
	if err != nil {
		return err
	}
	j.run, j.attempt, r.started = r, max(j.attempt, 1), started
	return nil
}
