package publish

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/kube"
)

func (p *publisher) publishNFD(ctx context.Context, tree *topology.Tree) error {
	objects, err := kube.NFD(tree, kube.NFDOptions{Namespace: p.NFDNamespace})
	if err != nil {
		return err
	}
	return errors.Join(p.publishKind(ctx, "NodeFeature", objects), p.publishKind(ctx, "NodeFeatureGroup", objects))
}

// publishKind makes our objects of one kind those that are wanted.
func (p *publisher) publishKind(ctx context.Context, kind string, objects []kube.Object) error {
	resource := schema.GroupVersionResource{Group: "nfd.k8s-sigs.io", Version: "v1alpha1", Resource: strings.ToLower(kind) + "s"}
	api := p.client.Dynamic.Resource(resource).Namespace(p.NFDNamespace)
	list, err := api.List(ctx, metav1.ListOptions{LabelSelector: kube.NFDSelector})
	if err != nil {
		return err
	}
	stale := map[string]*unstructured.Unstructured{}
	for i := range list.Items {
		stale[list.Items[i].GetName()] = &list.Items[i]
	}
	for _, object := range objects {
		if object.Kind != kind {
			continue
		}
		var want unstructured.Unstructured
		data, err := json.Marshal(object)
		if err = errors.Join(err, want.UnmarshalJSON(data)); err != nil {
			return err
		}
		if have := stale[want.GetName()]; have == nil {
			_, err = api.Create(ctx, &want, metav1.CreateOptions{})
		} else if next := updated(have, &want); !reflect.DeepEqual(next, have) {
			_, err = api.Update(ctx, next, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
		delete(stale, want.GetName())
	}
	for name := range stale {
		if err := api.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// updated returns have with what is ours in want, and with what others have added.
func updated(have, want *unstructured.Unstructured) *unstructured.Unstructured {
	union := func(theirs, ours map[string]string) map[string]string {
		if theirs == nil {
			return ours
		}
		maps.Copy(theirs, ours)
		return theirs
	}
	next := have.DeepCopy()
	next.Object["spec"] = want.Object["spec"]
	next.SetLabels(union(have.GetLabels(), want.GetLabels()))
	next.SetAnnotations(union(have.GetAnnotations(), want.GetAnnotations()))
	return next
}
