package main

import (
	"errors"
	"slices"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
)

// A job is the scheduler's own type: the packages never see it.
type job struct {
	name      string
	group     fairshare.Group
	gpus      int
	protected time.Duration // Zero for free work on idle GPUs.
	work      time.Duration // Left to do.

	shape   *placement.Shape
	started time.Duration
	run     placement.Allocation
	receipt fairshare.Receipt
}

type scheduler struct {
	ledger          *fairshare.Ledger  // Who is owed.
	cluster         *placement.Cluster // Where a gang fits.
	selector        *preempt.Selector  // Who must leave.
	queued, running []*job
	notify          func(event string, j *job)
}

// submit refuses a job that could never fit.
func (s *scheduler) submit(j *job) (err error) {
	if j.shape, err = s.cluster.Compile(placement.Gang(j.gpus, gpusPerNode)); err != nil {
		return err
	}
	if err = s.cluster.Check(j.shape); err != nil {
		s.cluster.Forget(j.shape)
		return err
	}
	s.queued = append(s.queued, j)
	return nil
}

// schedule starts what it can. Each start changes the standings, and so the order.
func (s *scheduler) schedule(now time.Duration) error {
	s.ledger.Advance(now)
	var plan preempt.Plan
	for {
		order := slices.SortedStableFunc(slices.Values(s.queued), s.byTurn)
		i := slices.IndexFunc(order, func(j *job) bool {
			return s.selector.Plan(now, j.shape, placement.Scope{}, s.candidates(j), &plan)
		})
		if i < 0 {
			return nil
		}
		if err := s.start(order[i], &plan, now); err != nil {
			return err
		}
	}
}

// byTurn puts budgeted jobs first, in the order of their groups.
func (s *scheduler) byTurn(a, b *job) int {
	if a.protected == 0 || b.protected == 0 {
		return int(min(b.protected, 1) - min(a.protected, 1))
	}
	return s.ledger.Compare(a.group, b.group)
}

// candidates lists the runs that j may evict once their protection has ended:
// free work, at no cost, and that of groups which its own leads by 25%.
func (s *scheduler) candidates(j *job) (list []preempt.Candidate) {
	for _, r := range s.running {
		if j.protected > 0 && r.protected == 0 {
			list = append(list, preempt.Candidate{Run: r.run})
		} else if j.protected > 0 && s.ledger.Leads(j.group, r.group, 25) {
			list = append(list, preempt.Candidate{Run: r.run, Cost: int64(r.gpus), ProtectedUntil: r.started + r.protected})
		}
	}
	return list
}

// start takes the victims to exit at once. A real scheduler signals them, and
// calls stop and Take only when they have gone.
func (s *scheduler) start(j *job, plan *preempt.Plan, now time.Duration) (err error) {
	for _, run := range plan.Victims {
		victim := s.running[slices.IndexFunc(s.running, func(r *job) bool { return r.run == run })]
		if err := s.stop(victim, "evict", now); err != nil {
			return err
		}
		s.queued = append(s.queued, victim)
	}
	if j.run, err = s.cluster.Take(j.shape, &plan.Placement); err != nil {
		return err
	}
	if j.protected > 0 {
		j.receipt, err = s.ledger.Start(j.group, int64(j.gpus), now, j.protected)
	}
	j.started, s.queued, s.running = now, without(s.queued, j), append(s.running, j)
	s.notify("start", j)
	return err
}

func (s *scheduler) stop(j *job, event string, now time.Duration) error {
	s.notify(event, j)
	j.work, s.running = j.work-(now-j.started), without(s.running, j)
	return errors.Join(s.cluster.Release(j.run), s.ledger.Settle(j.receipt, now))
}

// finish ends a job for good.
func (s *scheduler) finish(j *job, now time.Duration) error {
	s.cluster.Forget(j.shape)
	return s.stop(j, "finish", now)
}

func without(jobs []*job, j *job) []*job {
	return slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
}
