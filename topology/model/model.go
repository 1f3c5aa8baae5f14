// Package model reads the YAML models with which Topograph simulates clusters.
//
//	switches:
//	  spine: {switches: [leaf1, leaf2], labels: {topology.kubernetes.io/region: west}}
//	blocks:
//	  - {switch: leaf1, nodes: ["gpu[01-18]"], annotations: {accelerator.topology.test/domain: nvl1}}
//	  - {switch: leaf2, nodes: ["gpu[19-36]"]}
//
// Nodes inherit the labels and annotations of the switches above them, the
// nearest winning. A node's instance id is "i-" and its name.
//
// The package keeps no state, so any goroutine may call it.
package model

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/internal/input"
	"github.com/allot-sched/allot/topology/slurm"
)

// maxSize is the size in bytes of the largest model.
const maxSize = 4 << 20

const (
	maxKeys   = 20_000
	maxLabels = 16 << 20
)

type file struct {
	Switches map[string]modelSwitch `yaml:"switches"`
	Blocks   []block                `yaml:"blocks"`
}

type modelSwitch struct {
	Switches []string `yaml:"switches"`
	marks    `yaml:",inline"`
}

type block struct {
	Switch string   `yaml:"switch"`
	Nodes  []string `yaml:"nodes"`
	marks  `yaml:",inline"`
}

type marks struct {
	Labels      map[string]string `yaml:"labels"`
	Annotations map[string]string `yaml:"annotations"`
}

// Parse reads a model in the form that Topograph has used since v1.0.0. An
// unknown key is an error. A switch's tier is its height above the nodes.
// The limits are 4 MiB, 20,000 switches, and 16 million labels on all nodes.
func Parse(text []byte) (*topology.Tree, error) {
	f, err := decode(text)
	if err != nil {
		return nil, err
	}
	parents, err := f.parents()
	if err != nil {
		return nil, err
	}
	chains, tiers := make([][]string, len(f.Blocks)), map[string]int{}
	for i, b := range f.Blocks {
		if _, defined := f.Switches[b.Switch]; b.Switch != "" && !defined && parents[b.Switch] == "" {
			return nil, fmt.Errorf("block %d is under %q, which is not among the switches", i+1, b.Switch)
		}
		for name := b.Switch; name != ""; name = parents[name] {
			if len(chains[i]) == topology.MaxTiers {
				return nil, fmt.Errorf("the switches above %q form a loop, or more than %d tiers", b.Switch, topology.MaxTiers)
			}
			tiers[name] = max(tiers[name], len(chains[i]))
			chains[i] = append(chains[i], name)
		}
	}
	var nodes []topology.Node
	labels := 0
	for i, b := range f.Blocks {
		node := f.template(b, chains[i], tiers)
		labels += len(node.Labels)
		for _, list := range b.Nodes {
			names, err := slurm.Expand(list)
			if err != nil {
				return nil, fmt.Errorf("block %d: %w", i+1, err)
			}
			if labels += len(names) * len(node.Labels); len(nodes)+len(names) > topology.MaxNodes || labels > maxLabels {
				return nil, fmt.Errorf("block %d: past the limit of %d nodes or %d labels", i+1, topology.MaxNodes, maxLabels)
			}
			for _, name := range names {
				node.Name, node.Instance = name, "i-"+name
				nodes = append(nodes, node)
			}
		}
		if len(b.Nodes) == 0 {
			return nil, fmt.Errorf("block %d has no nodes", i+1)
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("the model has no blocks of nodes")
	}
	return topology.Build(nodes)
}

func decode(text []byte) (f file, err error) {
	if text, err = input.Text(text, maxSize); err != nil {
		return f, err
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return f, err
	}
	if err := checkKeys(&doc); err != nil {
		return f, err
	}
	dec := yaml.NewDecoder(bytes.NewReader(text))
	dec.KnownFields(true)
	err = dec.Decode(&f)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		return f, fmt.Errorf("%s; a model has a map of switches and a list of blocks, as since Topograph v1.0.0", wrong.Errors[0])
	} else if err != nil && !errors.Is(err, io.EOF) {
		return f, err
	}
	var rest yaml.Node
	if err := dec.Decode(&rest); !errors.Is(err, io.EOF) && (err != nil || len(rest.Content[0].Content) > 0) {
		return f, errors.New("the file holds more than one YAML document")
	}
	return f, nil
}

// checkKeys goes before the decoder, which compares every pair of a map's keys
// and keeps a message for each pair that is equal.
func checkKeys(n *yaml.Node) error {
	seen := map[string]bool{}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			if seen[child.Value] {
				return fmt.Errorf("line %d: %.60q is defined twice", child.Line, child.Value)
			}
			if seen[child.Value] = true; len(seen) > maxKeys {
				return fmt.Errorf("line %d: a map has more than the limit of %d keys", child.Line, maxKeys)
			}
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func (f file) parents() (map[string]string, error) {
	parents := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(f.Switches)) {
		for _, child := range f.Switches[name].Switches {
			if other, ok := parents[child]; ok && other != name {
				return nil, fmt.Errorf("switch %q is under both %q and %q", child, other, name)
			}
			parents[child] = name
		}
	}
	return parents, nil
}

// template returns what the nodes of a block share.
func (f file) template(b block, chain []string, tiers map[string]int) topology.Node {
	node := topology.Node{Labels: map[string]string{}}
	if len(chain) > 0 {
		node.Path = make([]string, tiers[chain[len(chain)-1]]+1)
	}
	inherit := func(m marks) {
		maps.Copy(node.Labels, m.Labels)
		node.Accelerator = cmp.Or(m.Annotations["accelerator.topology.test/domain"],
			m.Labels["network.topology.nvidia.com/accelerator"], node.Accelerator)
		node.SubDomain = cmp.Or(m.Annotations["accelerator.topology.test/sub-domain"], node.SubDomain)
	}
	for _, name := range slices.Backward(chain) {
		node.Path[tiers[name]] = name
		inherit(f.Switches[name].marks)
	}
	inherit(b.marks)
	return node
}
