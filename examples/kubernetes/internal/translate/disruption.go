package translate

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Forbidding returns the name of a disruption budget that would not let all of the
// pods go, or "". The Eviction API judges one pod at a time, and would let a gang
// be broken without being removed.
func Forbidding(budgets []policyv1.PodDisruptionBudget, pods []*corev1.Pod) string {
	for _, b := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil {
			continue
		}
		var healthy int32
		for _, pod := range pods {
			if !Leaving(pod) && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue && selector.Matches(labels.Set(pod.Labels)) {
				healthy++
			}
		}
		if healthy > b.Status.DisruptionsAllowed {
			return b.Name
		}
	}
	return ""
}
