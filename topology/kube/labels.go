package kube

import (
	"errors"
	"slices"
	"strings"

	"github.com/allot-sched/allot/internal/toponame"
	"github.com/allot-sched/allot/topology"
)

// LabelOptions says which labels to give. The zero value gives Topograph's.
type LabelOptions struct {
	// Keys replaces Topograph's keys, field by field. Tiers beyond the last of
	// Keys.Tiers get no label.
	Keys Keys

	// AcceleratorSource is the key of another program's label for the NVLink
	// domain. A node that has it in [topology.Node.Labels] gets no label for
	// its domain or sub-domain.
	AcceleratorSource string
}

// Labels returns the labels of every node, by its name in the tree. A node under
// no switch and in no NVLink domain has an empty set. A node with a label for
// one tier has one for every higher tier.
func Labels(t *topology.Tree, o LabelOptions) (map[string]map[string]string, error) {
	keys, err := o.keys(t)
	if err != nil {
		return nil, err
	}
	domains, subDomains := toponame.Domains(t), subDomainNames(t)
	all := make(map[string]map[string]string, t.Len())
	for i, n := range t.Nodes() {
		labels := map[string]string{}
		for tier, key := range keys.Tiers {
			if d := t.DomainOf(i, tier); d >= 0 {
				labels[key] = domains[tier][d]
			}
		}
		if n.Accelerator != "" && n.Labels[o.AcceleratorSource] == "" {
			labels[keys.Accelerator] = toponame.Clean(n.Accelerator)
			if sub := t.SubDomainOf(i); sub >= 0 {
				labels[keys.SubDomain] = subDomains[sub]
			}
		}
		all[n.Name] = labels
	}
	return all, nil
}

func (o LabelOptions) keys(t *topology.Tree) (Keys, error) {
	if o.AcceleratorSource != "" && o.Keys.Accelerator != "" {
		return Keys{}, errors.New("give a key for the accelerator label or a source for it, not both")
	}
	keys := o.Keys.forTiers(t.Tiers())
	if err := o.Keys.check(); err != nil {
		return Keys{}, err
	}
	return keys, keys.check()
}

// subDomainNames qualifies a name that recurs in several domains, since a label
// must tell them apart by itself.
func subDomainNames(t *topology.Tree) []string {
	uses := map[string]int{}
	for _, sub := range t.SubDomains() {
		uses[sub.Name]++
	}
	names := make([]string, len(t.SubDomains()))
	for i, sub := range t.SubDomains() {
		if uses[sub.Name] > 1 {
			sub.Name = t.Accelerators()[sub.Parent].Name + "\x00" + sub.Name
		}
		names[i] = toponame.Clean(sub.Name)
	}
	return names
}

// Patch returns the "labels" of a JSON merge patch that takes a node from the
// labels that it has to those that [Labels] gave it. It is empty if nothing
// differs. A nil value removes a label, and only keys that these options could
// have written are removed.
func (o LabelOptions) Patch(have, want map[string]string) map[string]*string {
	patch := map[string]*string{}
	for key, value := range want {
		if have[key] != value {
			patch[key] = &value
		}
	}
	for key := range have {
		if _, wanted := want[key]; !wanted && o.owns(key) {
			patch[key] = nil
		}
	}
	return patch
}

func (o LabelOptions) owns(key string) bool {
	if key == o.AcceleratorSource {
		return false
	}
	if number, ok := strings.CutPrefix(key, TierPrefix); ok && len(o.Keys.Tiers) == 0 {
		_, ok = topology.ParseTier("tier-" + number)
		return ok
	}
	return slices.Contains(o.Keys.forTiers(len(o.Keys.Tiers)).all(), key)
}

// LabelledNodes returns a Node for each of the tree's, with nothing but its
// name and [Labels]. They are for a server-side apply under a field manager of
// their own.
func LabelledNodes(t *topology.Tree, o LabelOptions) ([]Object, error) {
	labels, err := Labels(t, o)
	if err != nil {
		return nil, err
	}
	if t.Tiers() == 0 && len(t.Accelerators()) == 0 {
		return nil, errNoTopology
	}
	names, err := nodeNames(t)
	if err != nil {
		return nil, err
	}
	nodes := make([]Object, t.Len())
	for i, n := range t.Nodes() {
		nodes[i] = Object{APIVersion: "v1", Kind: "Node", Metadata: Metadata{Name: names[i], Labels: labels[n.Name]}}
	}
	return sortByName(nodes), nil
}

// errNoTopology keeps an empty result from wiping what a cluster has.
var errNoTopology = errors.New("no node is under a switch or in an NVLink domain")

func sortByName(objects []Object) []Object {
	slices.SortFunc(objects, func(a, b Object) int { return topology.CompareNames(a.Metadata.Name, b.Metadata.Name) })
	return objects
}
