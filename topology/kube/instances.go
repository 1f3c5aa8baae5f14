package kube

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"

	"github.com/allot-sched/allot/internal/toponame"
	"github.com/allot-sched/allot/topology"
)

// WriteInstances writes Topograph's instance JSON: for each node its instance
// id (or else its name), its switches from the nearest outward, and the labels
// of its NVLink domain.
func WriteInstances(w io.Writer, t *topology.Tree) error {
	labels, err := Labels(t, LabelOptions{})
	if err != nil {
		return err
	}
	type instance struct {
		ID     string            `json:"id"`
		Layers []string          `json:"network_layers"`
		Labels map[string]string `json:"labels,omitempty"`
	}
	names, instances := toponame.Domains(t), make([]instance, t.Len())
	for i, n := range t.Nodes() {
		in := instance{ID: cmp.Or(n.Instance, n.Name), Layers: []string{}, Labels: labels[n.Name]}
		for tier, key := range (Keys{}).forTiers(t.Tiers()).Tiers {
			delete(in.Labels, key)
			if d := t.DomainOf(i, tier); d >= 0 && !t.Domains(tier)[d].Implicit {
				in.Layers = append(in.Layers, names[tier][d])
			}
		}
		instances[i] = in
	}
	slices.SortStableFunc(instances, func(a, b instance) int { return cmp.Compare(a.ID, b.ID) })
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(map[string][]instance{"instances": instances})
}
