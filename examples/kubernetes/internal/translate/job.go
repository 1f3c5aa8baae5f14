package translate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/topology"
)

// ErrIncomplete is returned, wrapped, for a gang that lacks pods.
var ErrIncomplete = errors.New("the gang is incomplete")

// Job returns the job that the waiting pods of one gang make, with the name of
// its Budget as the group. The pods must be in the order of [SortPods], and those
// past the gang's size are left out.
func Job(gpu corev1.ResourceName, id string, pods []*corev1.Pod) (scheduler.Job, error) {
	if len(pods) == 0 {
		return scheduler.Job{}, ErrIncomplete
	}
	var first settings
	for i, pod := range pods {
		s, err := readSettings(pod)
		switch {
		case err != nil:
			return scheduler.Job{}, err
		case i == 0:
			first = s
		case s != first:
			return scheduler.Job{}, fmt.Errorf("pods %s and %s are in one gang, and differ in %s", pods[0].Name, pod.Name, s.differences(first))
		}
	}
	if len(pods) < first.size {
		return scheduler.Job{}, fmt.Errorf("%w: it has %d of %d pods", ErrIncomplete, len(pods), first.size)
	}
	job := scheduler.Job{
		ID: id, Group: first.budget, Owner: first.owner, MinRuntime: first.minRuntime, Resumable: first.resumable,
		Request: placement.Request{Within: first.within, Prefer: first.prefer},
	}
	roles := map[string]int{}
	for _, pod := range pods[:first.size] {
		role := Role(gpu, pod)
		kind := Kind(role)
		if _, known := roles[kind]; !known {
			roles[kind] = len(job.Request.Roles)
			job.Request.Roles = append(job.Request.Roles, role)
		}
		job.Request.Roles[roles[kind]].Count++
		if seconds := pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
			job.Grace = max(job.Grace, time.Duration(min(*seconds, 1<<31))*time.Second)
		}
	}
	return job, nil
}

// SameJob reports whether two jobs ask for the same, on the same terms.
func SameJob(a, b scheduler.Job) bool { return string(encode(a)) == string(encode(b)) }

// SortPods puts pods in rank order. Whatever makes pods numbers their names, so
// neighbours in a collective become neighbours in the fabric.
func SortPods(pods []*corev1.Pod) {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return topology.CompareNames(a.Name, b.Name) })
}

// Seat gives each pod, in order, the first of the vacant ranks that is for its
// kind of worker. It returns the pods by rank, and leaves out those that fit none
// or whose settings are not the run's.
func Seat(gpu corev1.ResourceName, plan Plan, vacant []int, pods []*corev1.Pod) map[int]*corev1.Pod {
	kinds := make([]string, len(plan.Job.Request.Roles))
	for i, role := range plan.Job.Request.Roles {
		kinds[i] = Kind(role)
	}
	free := map[string][]int{}
	for _, rank := range vacant {
		kind := kinds[plan.Ranks[rank].Role]
		free[kind] = append(free[kind], rank)
	}
	seated := map[int]*corev1.Pod{}
	for _, pod := range pods {
		if s, err := readSettings(pod); err != nil || s != plan.settings() {
			continue
		}
		if kind := Kind(Role(gpu, pod)); len(free[kind]) > 0 {
			seated[free[kind][0]], free[kind] = pod, free[kind][1:]
		}
	}
	return seated
}
