package translate

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/keys"
	"github.com/allot-sched/allot/internal/timetext"
)

// maxGangSize keeps a [Plan] within the 256 KiB that a pod's annotations may have.
const maxGangSize = 2048

const defaultMinRuntime = time.Hour

// settings is what all pods of a gang must agree on.
type settings struct {
	budget, owner, within, prefer string
	size                          int
	minRuntime                    time.Duration
	resumable                     bool
}

func readSettings(pod *corev1.Pod) (settings, error) {
	s := settings{budget: pod.Labels[keys.Budget], owner: pod.Namespace, size: 1, minRuntime: defaultMinRuntime}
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
	if s.size > 1 && pod.Labels[keys.Gang] == "" && metav1.GetControllerOfNoCopy(pod) == nil {
		return s, fmt.Errorf("pod %s has no controlling owner, so it needs the label %s to find the rest of its gang", pod.Name, keys.Gang)
	}
	return s, nil
}

func (s *settings) set(key, value string) (err error) {
	switch key {
	case keys.GangSize:
		if s.size, err = strconv.Atoi(value); err != nil || s.size < 1 || s.size > maxGangSize {
			return fmt.Errorf("expected a number of pods from 1 to %d", maxGangSize)
		}
	case keys.MinRuntime:
		s.minRuntime, err = timetext.Duration(value)
		s.minRuntime = (s.minRuntime + time.Millisecond - 1).Truncate(time.Millisecond) // As the engine keeps it.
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
	case keys.Admitted, keys.GangID, keys.Rank, keys.Plan: // Copied from an earlier pod.
	case keys.Budget, keys.Gang:
		return errors.New("this key is for a label")
	default:
		return errors.New("unknown key: expected gang-size, min-runtime, resumable, within, prefer or owner")
	}
	return err
}

// settings returns those of the pods that the plan was made for.
func (p Plan) settings() settings {
	return settings{
		budget: path.Base(p.Job.Group), owner: p.Job.Owner, within: p.Job.Request.Within, prefer: p.Job.Request.Prefer,
		size: len(p.Ranks), minRuntime: p.Job.MinRuntime, resumable: p.Job.Resumable,
	}
}

// differences names the keys in which two pods disagree.
func (s settings) differences(o settings) string {
	var names []string
	for key, same := range map[string]bool{
		keys.Budget: s.budget == o.budget, keys.Owner: s.owner == o.owner, keys.Within: s.within == o.within, keys.Prefer: s.prefer == o.prefer,
		keys.GangSize: s.size == o.size, keys.MinRuntime: s.minRuntime == o.minRuntime, keys.Resumable: s.resumable == o.resumable,
	} {
		if !same {
			names = append(names, strings.TrimPrefix(key, keys.Prefix))
		}
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
