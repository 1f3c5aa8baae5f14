package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/allot-sched/allot/examples/kubernetes/internal/translate"
	"github.com/allot-sched/allot/scheduler"
)

// run is a gang's hold on its room. It lasts until the last of its pods has gone.
type run struct {
	translate.Plan
	attempt int
	seats   []seat // By rank.
	stored  bool   // A pod carries the plan.
	storing bool
	retryAt time.Duration

	// Since when it has been broken or slow without a pause, or Never.
	brokenSince, slowSince time.Duration
	givenUp                string // Why, if it was.

	eviction *eviction
}

// seat is one rank of a run, and the pod that has it.
type seat struct {
	pod       types.UID // Empty if vacant.
	succeeded bool      // Its last pod did, so the run does not miss one.
	sent      bool      // A patch has been tried, so the pod may be admitted whatever the mirror says.
	settled   bool      // The patch is under way or done.
}

func newRun(plan translate.Plan, attempt int) *run {
	return &run{Plan: plan, attempt: attempt, seats: make([]seat, len(plan.Ranks)), brokenSince: scheduler.Never, slowSince: scheduler.Never}
}

func (p *pool) start(g *gang, d scheduler.Decision) {
	job, _ := p.engine.Job(g.id)
	g.run = newRun(translate.Plan{Job: job.Job, Started: epoch.Add(job.Started), Ranks: d.Ranks}, d.Attempt)
	if g.refusal == (notice{}) { // Otherwise it was requeued and still lacks pods, and so the run ends at once.
		g.notice = notice{}
		p.fill(g)
	}
	p.dirtyGangs[g.id] = true
	p.Log.Debug("admitting", "gang", g.id, "budget", job.Group, "pods", len(d.Ranks))
}

// tend brings a run and its pods into line, and ends it if none is left.
func (p *pool) tend(g *gang) {
	r := g.run
	present, staying := 0, 0
	for rank := range r.seats {
		s := &r.seats[rank]
		pod := g.pods[s.pod]
		switch {
		case s.pod == "":
		case pod == nil || translate.Exited(pod) || r.strayed(rank, pod):
			s.succeeded = pod != nil && pod.Status.Phase == corev1.PodSucceeded
			p.unseat(r, rank)
		case pod.DeletionTimestamp != nil:
			present++
		default:
			present, staying = present+1, staying+1
		}
	}
	switch {
	case present == 0:
		p.end(g)
	case r.eviction != nil:
		p.evict(g)
	case staying > 0: // Pods that follow a wholly deleted gang are a new job.
		p.fill(g)
		p.admit(g)
		p.watchProgress(g)
	}
}

// strayed reports whether a seated pod will not run as its rank after all: the run is
// stopping before the pod was admitted, or someone else has lifted its gate.
func (r *run) strayed(rank int, pod *corev1.Pod) bool {
	if translate.Gated(pod) {
		return r.eviction != nil && !r.seats[rank].sent
	}
	got, ours := r.RankOf(pod)
	return !ours || got != rank
}

// fill seats waiting pods on vacant ranks. A pod that replaces one that failed so
// joins the run, on the same node.
func (p *pool) fill(g *gang) {
	r := g.run
	var vacant []int
	for rank, s := range r.seats {
		if s.pod == "" {
			if node, _ := p.engine.Node(r.Ranks[rank].Node); node.State == scheduler.Healthy {
				vacant = append(vacant, rank)
			}
		}
	}
	if len(vacant) > 0 {
		for rank, pod := range translate.Seat(p.GPU, r.Plan, vacant, p.waiting(g)) {
			r.seats[rank], p.members[pod.UID] = seat{pod: pod.UID}, true
		}
	}
}

func (p *pool) unseat(r *run, rank int) {
	s := &r.seats[rank]
	delete(p.members, s.pod)
	*s = seat{succeeded: s.succeeded}
	p.dirtyNodes[r.Ranks[rank].Node] = true
}

// admit patches the seated pods that are still gated: first one alone, with the plan.
func (p *pool) admit(g *gang) {
	r := g.run
	if r.retryAt > p.now() {
		g.wakeBy(r.retryAt)
		return
	}
	if !r.stored && slices.ContainsFunc(r.seats, func(s seat) bool { return s.pod == "" }) {
		return // It lost a pod before any was admitted.
	}
	for rank := range r.seats {
		s := &r.seats[rank]
		pod := g.pods[s.pod]
		if pod == nil || s.settled || r.storing || !translate.Gated(pod) {
			continue
		}
		withPlan := !r.stored
		s.sent, s.settled, r.storing = true, true, withPlan
		patch := r.Admit(pod, rank, withPlan)
		p.queue(write{
			urgent: true,
			do:     func(ctx context.Context, c cluster) error { return c.patchPod(ctx, pod, patch) },
			done: func(err error) {
				if withPlan {
					r.stored, r.storing = err == nil, false
				}
				if err != nil && s.pod == pod.UID {
					s.settled, r.retryAt = false, p.now()+retryPause
				}
				if withPlan || err != nil {
					p.dirtyGangs[g.id] = true
				}
			},
		})
	}
}

// watchProgress gives up a run that has not been whole, or has not got going, for too long.
func (p *pool) watchProgress(g *gang) {
	r := g.run
	var broken, slow string
	for rank, s := range r.seats {
		switch pod := g.pods[s.pod]; {
		case s.succeeded:
		case pod == nil || pod.DeletionTimestamp != nil:
			broken = fmt.Sprintf("rank %d has had no pod", rank)
		case translate.Unschedulable(pod):
			broken = "kube-scheduler has refused pod " + pod.Name
		case pod.Status.Phase != corev1.PodRunning:
			slow = "pod " + pod.Name + " has not been running"
		}
	}
	p.limit(g, broken, &r.brokenSince, p.GangTimeout)
	p.limit(g, slow, &r.slowSince, p.StartTimeout)
}

func (p *pool) limit(g *gang, trouble string, since *time.Duration, timeout time.Duration) {
	if trouble == "" {
		*since = scheduler.Never
		return
	}
	if *since = min(*since, p.now()); p.now() < *since+timeout {
		g.wakeBy(*since + timeout)
		return
	}
	g.run.givenUp = fmt.Sprintf("%s for %v", trouble, timeout)
	p.check("give up job", p.engine.Cancel(g.id))
}

func (p *pool) end(g *gang) {
	outcome := scheduler.Finished
	if g.run.eviction != nil {
		outcome = scheduler.Interrupted
	}
	requeued, err := p.engine.End(g.id, g.run.attempt, outcome)
	if p.check("end job", err); requeued {
		g.keepUntil = p.now() + p.GangTimeout
	}
	for _, rank := range g.run.Ranks {
		p.dirtyNodes[rank.Node] = true
	}
	g.run, g.created, g.explainAt = nil, epoch.Add(p.now()), p.now()+firstExplanation
}
