package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/client"
	"github.com/allot-sched/allot/examples/kubernetes/internal/keys"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/metadata"
)

// Reporter finds what only a node itself can know.
type Reporter struct {
	Node  string
	Cloud metadata.Config   // Not asked unless it names a cloud.
	GPUs  topology.Provider // Not asked if nil.
}

// Report writes what differs as annotations of the node. What a source that fails
// has said before stays.
func (r Reporter) Report(ctx context.Context, c *client.Client) error {
	want, failed := r.look(ctx)
	node, err := c.Core.Nodes().Get(ctx, r.Node, metav1.GetOptions{})
	if err != nil {
		return errors.Join(failed, err)
	}
	if e := differences(node.Annotations, want); len(e) > 0 {
		err = patchNode(ctx, c, r.Node, metadataPatch{Annotations: e})
	}
	return errors.Join(failed, err)
}

func (r Reporter) look(ctx context.Context) (want map[string]string, failed error) {
	want = map[string]string{}
	if r.GPUs != nil {
		if tree, err := r.GPUs.Discover(ctx); err != nil {
			failed = fmt.Errorf("ask the GPUs: %w", err)
		} else {
			want[keys.Accelerator] = tree.Node(0).Accelerator
		}
	}
	if r.Cloud.Cloud == "" {
		return want, failed
	}
	id, err := r.Cloud.Identify(ctx)
	if err != nil {
		if want[keys.Accelerator] == "" { // The domain may be the cloud's.
			clear(want)
		}
		return want, errors.Join(failed, fmt.Errorf("ask the cloud: %w", err))
	}
	want[keys.Instance], want[keys.Region], want[keys.Path] = id.Instance, id.Region, ""
	if failed == nil && want[keys.Accelerator] == "" {
		want[keys.Accelerator] = id.Accelerator
	}
	if len(id.Path) > 0 {
		path, err := json.Marshal(id.Path)
		want[keys.Path], failed = string(path), errors.Join(failed, err)
	}
	return want, failed
}
