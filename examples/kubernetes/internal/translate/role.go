package translate

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/allot-sched/allot/placement"
)

// nameField is the one field that node affinity can match. The engine sees it as
// a label of each node.
const nameField = metav1.ObjectNameField

// Role returns what a pod that is still gated asks of its node, with no count.
func Role(gpu corev1.ResourceName, pod *corev1.Pod) placement.Role {
	role := placement.Role{
		Each:       Needs(gpu, pod),
		Selector:   placement.Selector{Labels: pod.Spec.NodeSelector},
		OnePerNode: usesHostPort(pod) || avoidsItsLike(pod),
	}
	for _, term := range requiredTerms(pod) {
		var all []placement.Requirement
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			all = append(all, placement.Requirement{Key: r.Key, Operator: placement.Operator(r.Operator), Values: r.Values})
		}
		if all == nil { // To Kubernetes, an empty term matches no node.
			all = []placement.Requirement{{Key: nameField, Operator: placement.DoesNotExist}}
		}
		role.Selector.AnyOf = append(role.Selector.AnyOf, all)
	}
	for _, t := range pod.Spec.Tolerations {
		if exists := t.Operator == corev1.TolerationOpExists; exists || t.Operator == "" || t.Operator == corev1.TolerationOpEqual {
			role.Tolerations = append(role.Tolerations, placement.Toleration{Key: t.Key, Value: t.Value, AnyValue: exists, Effect: string(t.Effect)})
		}
	}
	return role
}

// Kind returns a text that is equal for roles whose workers are alike.
func Kind(role placement.Role) string {
	role.Count = 0
	if len(role.Selector.Labels) == 0 {
		role.Selector.Labels = nil
	}
	return string(encode(role))
}

func requiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func usesHostPort(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
	})
}

// avoidsItsLike reports whether a pod refuses a node that has a pod with its own labels.
func avoidsItsLike(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	if a == nil || a.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(t.LabelSelector)
		return err == nil && t.TopologyKey == corev1.LabelHostname && selector.Matches(labels.Set(pod.Labels))
	})
}

// encode is for plain data, which always has a JSON form.
func encode[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
