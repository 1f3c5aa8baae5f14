package kube

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allot-sched/allot/topology"
)

// Levels says what the levels of a Topology object are. Kueue and KAI use only
// nodes that have the label of every level.
type Levels string

// The choices of levels. Each ends with the host name.
const (
	TierLevels        Levels = "tiers"        // The tiers, from the top down.
	AcceleratorLevels Levels = "accelerators" // The NVLink domain, then any sub-domain.
	AllLevels         Levels = "all"          // The tiers, and NVLink domains within a leaf.
)

// TopologyOptions describes a Topology object.
type TopologyOptions struct {
	Name       string // "default" by default.
	APIVersion string // For a release that predates the default version.
	Levels     Levels // The tiers by default, or the NVLink domains if there are none.
	Labels     LabelOptions
}

const maxLevels = 16

// KueueTopology returns the kueue.x-k8s.io/v1beta2 Topology whose levels are
// the keys of [Labels].
func KueueTopology(t *topology.Tree, o TopologyOptions) (Object, error) {
	return o.object(t, "kueue.x-k8s.io/v1beta2")
}

// KAITopology returns the kai.scheduler/v1alpha1 Topology whose levels are the
// keys of [Labels].
func KAITopology(t *topology.Tree, o TopologyOptions) (Object, error) {
	return o.object(t, "kai.scheduler/v1alpha1")
}

func (o TopologyOptions) object(t *topology.Tree, apiVersion string) (Object, error) {
	name := cmp.Or(o.Name, "default")
	keys, err := o.levels(t)
	if err = cmp.Or(err, checkName("name", name), checkKeys(keys...)); err != nil {
		return Object{}, err
	}
	if keys = append(keys, hostnameKey); len(keys) > maxLevels {
		return Object{}, fmt.Errorf("%d levels; a Topology has at most %d", len(keys), maxLevels)
	}
	type level struct {
		NodeLabel string `json:"nodeLabel"`
	}
	var levels []level
	for _, key := range keys {
		levels = append(levels, level{key})
	}
	return Object{
		APIVersion: cmp.Or(o.APIVersion, apiVersion), Kind: "Topology", Metadata: Metadata{Name: name},
		Spec: encode(map[string][]level{"levels": levels}),
	}, nil
}

func (o TopologyOptions) levels(t *topology.Tree) ([]string, error) {
	keys, err := o.Labels.keys(t)
	if err != nil {
		return nil, err
	}
	tiers := slices.Clone(keys.Tiers)
	slices.Reverse(tiers)
	accelerators := []string{cmp.Or(o.Labels.AcceleratorSource, keys.Accelerator)}
	if len(t.SubDomains()) > 0 && o.Labels.AcceleratorSource == "" {
		accelerators = append(accelerators, keys.SubDomain)
	}
	hasTiers, hasAccelerators := t.Tiers() > 0, len(t.Accelerators()) > 0 || o.Labels.AcceleratorSource != ""
	switch {
	case !slices.Contains([]Levels{"", TierLevels, AcceleratorLevels, AllLevels}, o.Levels):
		return nil, fmt.Errorf("unknown levels %q: expected %s, %s or %s", o.Levels, TierLevels, AcceleratorLevels, AllLevels)
	case !hasTiers && !hasAccelerators:
		return nil, errNoTopology
	case o.Levels == TierLevels && !hasTiers:
		return nil, errors.New("no node is under a switch")
	case o.Levels == TierLevels, o.Levels == "" && hasTiers:
		return tiers, nil
	case !hasAccelerators:
		return nil, errors.New("no node is in an NVLink domain")
	case o.Levels == AllLevels:
		return append(tiers, accelerators...), nil
	}
	return accelerators, nil
}
