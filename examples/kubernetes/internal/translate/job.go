package translate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/keys"
	"github.com/allot-sched/allot/internal/timetext"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/topology"
)

// MaxGangSize keeps a [Plan] within the 256 KiB that a pod's annotations may have.
const MaxGangSize = 2048

// DefaultMinRuntime protects a pod that does not say for how long.
const DefaultMinRuntime = time.Hour

// ErrIncomplete is returned, wrapped, for a gang that lacks pods.
var ErrIncomplete = errors.New("the gang is incomplete")

// settings is what all pods of a gang must agree on.
type settings struct {
	budget, owner, within, prefer string
	size                          int
	minRuntime                    time.Duration
	resumable                     bool
}

func readSettings(pod *corev1.Pod) (settings, error) {
	s := settings{budget: pod.Labels[keys.Budget], owner: pod.Namespace, size: 1, minRuntime: DefaultMinRuntime}
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if !strings.HasPrefix(key, keys.Prefix) {
			continue
		}
		if err := s.set(key, strings.TrimSpace(pod.Annotations[key])); err != nil {
			return s, fmt.Errorf("pod %s: annotation %.100s: %.40q: %w", pod.Name, key, pod.Annotations[key], err)
		}
	}
	_, sized := pod.Annotations[keys.GangSize]
	if name := pod.Labels[keys.Gang]; name != "" && !sized {
		return s, fmt.Errorf("pod %s is in gang %s, and lacks the annotation %s", pod.Name, name, keys.GangSize)
	}
	if s.size > 1 && pod.Labels[keys.Gang] == "" && len(pod.OwnerReferences) == 0 {
		return s, fmt.Errorf("pod %s has no owner, so it needs the label %s to find the rest of its gang", pod.Name, keys.Gang)
	}
	return s, nil
}

func (s *settings) set(key, value string) (err error) {
	switch key {
	case keys.GangSize:
		if s.size, err = strconv.Atoi(value); err != nil || s.size < 1 || s.size > MaxGangSize {
			return fmt.Errorf("expected a number of pods from 1 to %d", MaxGangSize)
		}
	case keys.MinRuntime:
		s.minRuntime, err = timetext.Duration(value)
	case keys.Resumable:
		if s.resumable, err = strconv.ParseBool(value); err != nil {
			return errors.New("expected true or false")
		}
	case keys.Within:
		s.within = value
	case keys.Prefer:
		s.prefer = value
	case keys.Owner:
		s.owner += "/" + value
	case keys.Admitted, keys.Rank, keys.Plan: // Copied from an earlier pod.
	case keys.Budget, keys.Gang:
		return errors.New("this key is for a label")
	default:
		return errors.New("unknown key: expected gang-size, min-runtime, resumable, within, prefer or owner")
	}
	return err
}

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
			return scheduler.Job{}, fmt.Errorf("pods %s and %s are in one gang, and differ in their budget or their %s annotations", pods[0].Name, pod.Name, keys.Group)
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
// kind of worker. It returns the pods by rank, and leaves out those that fit none.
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
		if kind := Kind(Role(gpu, pod)); len(free[kind]) > 0 {
			seated[free[kind][0]], free[kind] = pod, free[kind][1:]
		}
	}
	return seated
}
