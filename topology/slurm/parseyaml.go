package slurm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/allot-sched/allot/internal/plaintext"
	"github.com/allot-sched/allot/topology"
)

// maxYAMLSize is far below the limit on other text: YAML is parsed into a tree
// many times its size.
const maxYAMLSize = 32 << 20

type yamlEntry struct {
	Topology yaml.Node `yaml:"topology"`
	Default  bool      `yaml:"cluster_default"`
	Flat     bool      `yaml:"flat"`
	Tree     struct {
		Switches []struct {
			Switch          yaml.Node
			Children, Nodes string
		}
	}
	Block struct {
		Sizes  []int `yaml:"block_sizes"`
		Blocks []struct {
			Block yaml.Node
			Nodes string
		}
	}
	Ring, Torus3D yaml.Node
}

// ParseYAML reads a topology.yaml of at most 32 MiB, by the rules of [Parse].
// The result has the nodes of every entry. Each takes its path from the first
// tree that lists it and its accelerator domain from the first list of blocks,
// the default entry counting as the first. Rings and tori are reported.
func ParseYAML(text []byte) (*topology.Tree, error) {
	if len(text) > maxYAMLSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB for topology.yaml", maxYAMLSize>>20)
	}
	var entries []yamlEntry
	dec := yaml.NewDecoder(bytes.NewReader(plaintext.Clean(text)))
	dec.KnownFields(true)
	if err := dec.Decode(&entries); err != nil && !errors.Is(err, io.EOF) {
		return nil, plaintext.YAMLError(err)
	}
	for {
		var more yaml.Node
		if err := dec.Decode(&more); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, plaintext.YAMLError(err)
		}
		if len(more.Content) > 0 && more.Content[0].ShortTag() != "!!null" {
			return nil, fmt.Errorf("line %d: a second document; the topologies must be one list", more.Line)
		}
	}
	if i := slices.IndexFunc(entries, func(e yamlEntry) bool { return e.Default }); i > 0 {
		entries[0], entries[i] = entries[i], entries[0]
	}

	nodes := map[string]topology.Node{}
	var findings []topology.Finding
	names := 0
	for _, e := range entries {
		if !e.Ring.IsZero() || !e.Torus3D.IsZero() {
			findings = append(findings, topology.Finding{Code: topology.LeftOut, Line: e.Topology.Line,
				Message: fmt.Sprintf("topology %q is a ring or a torus, which is not read", e.Topology.Value)})
		}
		l := layout{names: names}
		if err := l.addYAML(e); err != nil {
			return nil, err
		}
		if names = l.names; len(l.switches)+len(l.blocks) == 0 {
			continue
		}
		t, err := l.tree()
		if err != nil {
			return nil, err
		}
		for _, n := range t.Nodes() {
			first := nodes[n.Name]
			if first.Path != nil {
				n.Path = first.Path
			}
			if first.Accelerator != "" {
				n.Accelerator = first.Accelerator
			}
			nodes[n.Name] = n
		}
		findings = append(findings, t.Findings()...)
	}
	if len(nodes) == 0 {
		return nil, errors.New("no topology lists a node")
	}
	return topology.Build(slices.Collect(maps.Values(nodes)), findings...)
}

func (l *layout) addYAML(e yamlEntry) error {
	for _, s := range e.Tree.Switches {
		if err := l.addSwitch(s.Switch.Line, s.Switch.Value, s.Nodes, s.Children); err != nil {
			return fmt.Errorf("line %d: %w", max(s.Switch.Line, e.Topology.Line), err)
		}
	}
	for _, b := range e.Block.Blocks {
		if err := l.addBlock(b.Block.Line, b.Block.Value, b.Nodes); err != nil {
			return fmt.Errorf("line %d: %w", max(b.Block.Line, e.Topology.Line), err)
		}
	}
	return nil
}
