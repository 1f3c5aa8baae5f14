package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/allot-sched/allot/examples/kubernetes/internal/client"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/kube"
)

// edit is part of a merge patch. A nil value removes its key.
type edit map[string]*string

// differences returns the edit that gives each wanted key its value, or removes it
// if that is empty. Other keys are left alone.
func differences(have, want map[string]string) edit {
	e := edit{}
	for key, value := range want {
		switch old, present := have[key]; {
		case value == "" && present:
			e[key] = nil
		case value != old:
			e[key] = &value
		}
	}
	return e
}

type metadataPatch struct {
	Labels      edit `json:"labels,omitempty"`
	Annotations edit `json:"annotations,omitempty"`
}

func patchNode(ctx context.Context, c *client.Client, name string, m metadataPatch) error {
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": m})
	if err == nil {
		_, err = c.Core.Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// publishNodes patches the nodes that differ. places, unless it is nil, has the
// annotation for Slinky of each node that should have one.
func (p *publisher) publishNodes(ctx context.Context, tree *topology.Tree, nodes []*corev1.Node, places map[string]string) error {
	labels, err := kube.Labels(tree, p.Labels)
	if err != nil {
		return err
	}
	var failures []error
	patched := map[string]string{}
	for _, node := range nodes {
		var m metadataPatch
		if !p.NoLabels {
			m.Labels = p.Labels.Patch(node.Labels, labels[node.Name])
		}
		if places != nil {
			m.Annotations = differences(node.Annotations, map[string]string{kube.SlinkySpecKey: places[node.Name]})
		}
		if len(m.Labels)+len(m.Annotations) == 0 {
			continue
		}
		if p.patched[node.Name] != node.ResourceVersion {
			if err := patchNode(ctx, p.client, node.Name, m); err != nil && !apierrors.IsNotFound(err) {
				failures = append(failures, fmt.Errorf("node %s: %w", node.Name, err))
				continue
			}
		}
		patched[node.Name] = node.ResourceVersion
	}
	p.patched = patched
	return errors.Join(failures[:min(len(failures), 3)]...)
}
