package kube

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/slurm"
)

// SlinkySpecKey is the node annotation from which Slinky tells Slurm the place
// of a dynamic node.
const SlinkySpecKey = "topology.slinky.slurm.net/spec"

// SlinkyOptions describes the ConfigMap from which Slinky's Slurm reads its
// topology. The zero value gives a tree in topology.conf.
type SlinkyOptions struct {
	Namespace string // slurm by default.
	Name      string // slurm-topology by default.
	Key       string // The file's name; by default the one that Slurm looks for.

	// Plugin and Blocks describe a topology.conf. Topologies describes a
	// topology.yaml in their place.
	Plugin     slurm.Plugin
	Blocks     slurm.BlockOptions
	Topologies []slurm.Topology

	// Skeleton leaves nodes out of the file, so that it stays the same while
	// dynamic nodes come and go.
	Skeleton bool
}

// A ConfigMap holds a mebibyte.
const maxConfigMap = 1 << 20

var configMapKey = regexp.MustCompile(`^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]{0,251}$`)

// SlinkyConfigMap returns the ConfigMap. The tree's node names must be Slurm's.
// It has no topograph.run/last-updated annotation, so equal trees give equal
// objects.
func SlinkyConfigMap(t *topology.Tree, o SlinkyOptions) (Object, error) {
	meta := Metadata{Name: cmp.Or(o.Name, "slurm-topology"), Namespace: cmp.Or(o.Namespace, "slurm")}
	if err := cmp.Or(checkName("namespace", meta.Namespace), checkName("name", meta.Name)); err != nil {
		return Object{}, err
	}
	key, text, err := o.file(t)
	switch key = cmp.Or(o.Key, key); {
	case err != nil:
		return Object{}, err
	case !configMapKey.MatchString(key):
		return Object{}, fmt.Errorf("%q cannot name a file in a ConfigMap", key)
	case len(text) > maxConfigMap:
		return Object{}, fmt.Errorf("%s has %d bytes, and a ConfigMap holds %d", key, len(text), maxConfigMap)
	}
	meta.Annotations = map[string]string{
		"topograph.run/engine":              "slinky",
		"topograph.run/topology-managed-by": "topograph",
		"topograph.run/slurm-namespace":     meta.Namespace,
	}
	if len(o.Topologies) == 0 {
		meta.Annotations["topograph.run/plugin"] = string(cmp.Or(o.Plugin, slurm.TreePlugin))
	}
	var sizes []string
	for _, size := range o.Blocks.Sizes {
		sizes = append(sizes, strconv.Itoa(size))
	}
	if o.Plugin == slurm.BlockPlugin && sizes != nil {
		meta.Annotations["topograph.run/block-sizes"] = strings.Join(sizes, ",")
	}
	return Object{APIVersion: "v1", Kind: "ConfigMap", Metadata: meta, Data: map[string]string{key: string(text)}}, nil
}

var nodeLists = regexp.MustCompile(`(?m)^#.*\n| Nodes=\S+`)

func (o SlinkyOptions) file(t *topology.Tree) (name string, text []byte, err error) {
	var out bytes.Buffer
	switch {
	case len(o.Topologies) > 0 && o.Plugin != "":
		err = errors.New("give a plugin or topologies, not both")
	case len(o.Topologies) > 0:
		if err = slurm.WriteYAML(&out, t, o.Topologies); err == nil && o.Skeleton {
			text, err = withoutNodes(out.Bytes())
			return "topology.yaml", text, err
		}
		return "topology.yaml", out.Bytes(), err
	case o.Plugin == slurm.BlockPlugin:
		err = slurm.WriteBlocks(&out, t, o.Blocks)
	case o.Plugin == slurm.TreePlugin || o.Plugin == "":
		err = slurm.WriteTree(&out, t)
	default:
		err = fmt.Errorf("unknown plugin %q: expected %s or %s", o.Plugin, slurm.TreePlugin, slurm.BlockPlugin)
	}
	if o.Skeleton {
		return "topology.conf", nodeLists.ReplaceAll(out.Bytes(), nil), err
	}
	return "topology.conf", out.Bytes(), err
}

// withoutNodes drops the node lists and comments of a topology.yaml.
func withoutNodes(text []byte) ([]byte, error) {
	var strip func(n *yaml.Node)
	strip = func(n *yaml.Node) {
		n.HeadComment, n.LineComment, n.FootComment = "", "", ""
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if n.Content[i].Value == "nodes" {
				n.Content = append(n.Content[:i], n.Content[i+2:]...)
			}
		}
		for _, child := range n.Content {
			strip(child)
		}
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return nil, err
	}
	strip(&doc)
	return yaml.Marshal(&doc)
}

// SlinkyNodes returns a Node, with nothing but its name and [SlinkySpecKey], for
// each node that has a place in the file of [SlinkyConfigMap].
func SlinkyNodes(t *topology.Tree, o SlinkyOptions) ([]Object, error) {
	entries := o.Topologies
	if len(entries) == 0 {
		entries = []slurm.Topology{{Name: "default", Plugin: o.Plugin, Blocks: o.Blocks}}
	}
	specs, err := slurm.Specs(t, entries)
	if err != nil {
		return nil, err
	}
	names, err := nodeNames(t)
	if err != nil {
		return nil, err
	}
	var nodes []Object
	for i, n := range t.Nodes() {
		if spec := specs[n.Name]; spec != "" {
			nodes = append(nodes, Object{APIVersion: "v1", Kind: "Node",
				Metadata: Metadata{Name: names[i], Annotations: map[string]string{SlinkySpecKey: spec}}})
		}
	}
	return sortByName(nodes), nil
}
