package kube

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"github.com/allot-sched/allot/internal/toponame"
	"github.com/allot-sched/allot/topology"
)

// KwokOptions gives the size of pretend nodes. Amounts are Kubernetes quantities.
type KwokOptions struct {
	CPU              string // 96 by default.
	Memory           string // 1024Gi by default.
	Pods             string // 110 by default.
	EphemeralStorage string // 10Gi by default.
	GPUs             int    // By default as many as the node's insides list.
	GPUResource      string // nvidia.com/gpu by default.

	// Unlabelled leaves out [Labels], to try a program that is to add them.
	Unlabelled bool
}

type nodeStatus struct {
	Capacity    map[string]string `json:"capacity"`
	Allocatable map[string]string `json:"allocatable"`
	Conditions  []condition       `json:"conditions"`
}

var quantity = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|[eE]\d+)?$`)

// KwokNodes returns a pretend Node, for kwok to manage, for each of the tree's.
func KwokNodes(t *topology.Tree, o KwokOptions) ([]Object, error) {
	resources := map[string]string{
		"cpu": cmp.Or(o.CPU, "96"), "memory": cmp.Or(o.Memory, "1024Gi"),
		"pods": cmp.Or(o.Pods, "110"), "ephemeral-storage": cmp.Or(o.EphemeralStorage, "10Gi"),
	}
	for _, name := range sortedKeys(resources) {
		if !quantity.MatchString(resources[name]) {
			return nil, fmt.Errorf("%s: %q is not a quantity such as 96 or 512Gi", name, resources[name])
		}
	}
	if o.GPUs < 0 {
		return nil, fmt.Errorf("a node cannot have %d GPUs", o.GPUs)
	}
	gpuResource := cmp.Or(o.GPUResource, "nvidia.com/gpu")
	names, err := nodeNames(t)
	if err = cmp.Or(err, checkKeys(gpuResource)); err != nil {
		return nil, err
	}
	domainLabels, err := Labels(t, LabelOptions{})
	if err != nil {
		return nil, err
	}
	nodes := make([]Object, t.Len())
	for i, n := range t.Nodes() {
		meta, err := kwokMetadata(names[i], n)
		if err != nil {
			return nil, fmt.Errorf("node %q: %w", n.Name, err)
		}
		if !o.Unlabelled {
			maps.Copy(meta.Labels, domainLabels[n.Name])
		}
		capacity, gpus := maps.Clone(resources), o.GPUs
		if gpus == 0 && n.Inside != nil {
			gpus = len(n.Inside.GPUs)
		}
		if gpus > 0 {
			capacity[gpuResource] = strconv.Itoa(gpus)
		}
		nodes[i] = Object{
			APIVersion: "v1", Kind: "Node", Metadata: meta,
			Spec:   encode(map[string]string{"providerID": "kwok://" + names[i]}),
			Status: encode(nodeStatus{capacity, capacity, []condition{{Type: "Ready", Status: "True"}}}),
		}
	}
	return sortByName(nodes), nil
}

func kwokMetadata(name string, n topology.Node) (Metadata, error) {
	const kwokKey = "kwok.x-k8s.io/node"
	labels := map[string]string{}
	for key, value := range n.Labels {
		if value != "" {
			value = toponame.Clean(value)
		}
		if !(LabelOptions{}).owns(key) {
			labels[key] = value
		}
	}
	labels[kwokKey], labels[hostnameKey] = "fake", toponame.Clean(name)
	return Metadata{Name: name, Labels: labels, Annotations: map[string]string{
		kwokKey:     "fake",
		instanceKey: cmp.Or(n.Instance, n.Name),
		regionKey:   cmp.Or(n.Labels["topology.kubernetes.io/region"], "local"),
	}}, checkKeys(sortedKeys(labels)...)
}
