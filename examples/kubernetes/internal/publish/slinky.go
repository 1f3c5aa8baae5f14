package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/allot-sched/allot/examples/kubernetes/internal/translate"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/kube"
)

const lastUpdatedKey = "topograph.run/last-updated"

// Slinky describes a Slurm cluster that runs in pods.
type Slinky struct {
	Namespace   string
	PodSelector string   // Of the slurmd pods. Empty for no Slinky.
	Params      []string // key=value parameters of the "slinky" target.
}

// slurmName returns the name by which Slurm knows a slurmd pod, or "" unless it is Ready.
func slurmName(pod *corev1.Pod) string {
	if translate.Condition(pod, corev1.PodReady).Status != corev1.ConditionTrue {
		return ""
	}
	return cmp.Or(pod.Labels["slurm.node.name"], pod.Spec.Hostname)
}

var notInName = regexp.MustCompile(`[^a-z0-9.-]`)

// asSlurm returns the tree of the slurmd pods under Slurm's names, and the Kubernetes
// node of each by the name that its Node object would have.
func asSlurm(tree *topology.Tree, pods []*corev1.Pod) (*topology.Tree, map[string]string, error) {
	var nodes []topology.Node
	hosts := map[string]string{}
	for _, pod := range pods {
		name := slurmName(pod)
		object := notInName.ReplaceAllString(strings.ToLower(name), "-")
		if i, known := tree.Index(pod.Spec.NodeName); known && name != "" && hosts[object] == "" {
			node := tree.Node(i)
			node.Name, hosts[object] = name, node.Name
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return nil, nil, errors.New("no slurmd pod is ready, so Slurm's topology is left as it is")
	}
	tree, err := topology.Build(nodes)
	return tree, hosts, err
}

// publishSlinky writes the ConfigMap. With dynamic nodes, it returns each node's annotation.
func (p *publisher) publishSlinky(ctx context.Context, tree *topology.Tree, pods []*corev1.Pod) (places map[string]string, err error) {
	tree, hosts, err := asSlurm(tree, pods)
	if err != nil {
		return nil, err
	}
	args := []string{"convert", "-", "--to=slinky", "--set=encoding=json", "--set=namespace=" + p.Slinky.Namespace}
	for _, param := range p.Slinky.Params {
		args = append(args, "--set="+param)
	}
	data, err := json.Marshal(tree)
	if err == nil {
		data, err = topo(ctx, "", data, args...)
	}
	var result kube.Object
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	if err != nil {
		return nil, err
	}
	if result.Kind != "List" {
		return nil, p.publishConfigMap(ctx, result)
	}
	places = map[string]string{}
	for _, object := range result.Items {
		if object.Kind == "Node" {
			places[hosts[object.Metadata.Name]] = object.Metadata.Annotations[kube.SlinkySpecKey]
		} else {
			err = p.publishConfigMap(ctx, object)
		}
	}
	return places, err
}

func (p *publisher) publishConfigMap(ctx context.Context, want kube.Object) error {
	api, now := p.client.Core.ConfigMaps(want.Metadata.Namespace), time.Now().UTC().Format(time.RFC3339)
	have, err := api.Get(ctx, want.Metadata.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		want.Metadata.Annotations[lastUpdatedKey] = now
		meta := metav1.ObjectMeta{Name: want.Metadata.Name, Annotations: want.Metadata.Annotations}
		_, err = api.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: want.Data}, metav1.CreateOptions{})
		return err
	} else if err != nil {
		return err
	}
	ours := map[string]string{"topograph.run/plugin": "", "topograph.run/block-sizes": ""} // Not every file has these.
	maps.Copy(ours, want.Metadata.Annotations)
	patch := struct {
		Metadata metadataPatch `json:"metadata"`
		Data     edit          `json:"data,omitempty"`
	}{metadataPatch{Annotations: differences(have.Annotations, ours)}, differences(have.Data, want.Data)}
	if len(patch.Data)+len(patch.Metadata.Annotations) == 0 {
		return nil
	}
	patch.Metadata.Annotations[lastUpdatedKey] = &now
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = api.Patch(ctx, want.Metadata.Name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	return err
}
