package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/allot-sched/allot/internal/toponame"
	"github.com/allot-sched/allot/topology"
)

// NFDSelector matches the objects that [NFD] returns, so that stale ones can be
// found and deleted. The labels are Topograph's, whose objects these replace.
const NFDSelector = "app.kubernetes.io/managed-by=topograph,topograph.run/engine=nfd"

// NFDOptions says where Node Feature Discovery's objects go.
type NFDOptions struct {
	Namespace string // NFD's own; node-feature-discovery by default.
}

const nfdFeature = "topograph.network"

type nodeFeatureSpec struct {
	Features struct {
		Attributes map[string]attributeSet `json:"attributes"`
	} `json:"features"`
}

type attributeSet struct {
	Elements map[string]string `json:"elements"`
}

type featureGroupSpec struct {
	Rules []groupRule `json:"featureGroupRules"`
}

type groupRule struct {
	Name          string         `json:"name"`
	MatchFeatures []featureMatch `json:"matchFeatures"`
}

type featureMatch struct {
	Feature          string                `json:"feature"`
	MatchExpressions map[string]expression `json:"matchExpressions"`
}

type expression struct {
	Op    string   `json:"op"`
	Value []string `json:"value"`
}

// NFD returns a NodeFeature for each node that has [Labels], and then a
// NodeFeatureGroup for each domain. Groups need NFD's NodeFeatureGroupAPI gate.
func NFD(t *topology.Tree, o NFDOptions) ([]Object, error) {
	namespace := cmp.Or(o.Namespace, "node-feature-discovery")
	if err := checkName("namespace", namespace); err != nil {
		return nil, err
	}
	nodes, err := LabelledNodes(t, LabelOptions{})
	if err != nil {
		return nil, err
	}
	var features, groups []Object
	seen := map[[2]string]bool{}
	for _, n := range nodes {
		if len(n.Metadata.Labels) == 0 {
			continue
		}
		// NFD finds the node by a label's value.
		if name := n.Metadata.Name; len(name) > toponame.MaxLen {
			return nil, fmt.Errorf("node name %q is longer than the %d characters that NFD can refer to", name, toponame.MaxLen)
		}
		features = append(features, nodeFeature(namespace, n.Metadata))
		for key, value := range n.Metadata.Labels {
			if !seen[[2]string{key, value}] {
				seen[[2]string{key, value}] = true
				groups = append(groups, featureGroup(namespace, key, value))
			}
		}
	}
	return append(features, sortByName(groups)...), nil
}

func nodeFeature(namespace string, node Metadata) Object {
	network := map[string]string{}
	for key, value := range node.Labels {
		network[attribute(key)] = value
	}
	var spec nodeFeatureSpec
	spec.Features.Attributes = map[string]attributeSet{
		"system.name": {map[string]string{"nodename": node.Name}},
		nfdFeature:    {network},
	}
	o := nfdObject("NodeFeature", namespace, "node", node.Name)
	o.Metadata.Labels["nfd.node.kubernetes.io/node-name"] = node.Name
	o.Metadata.Annotations = map[string]string{"topograph.run/node-name": node.Name}
	o.Spec = encode(spec)
	return o
}

func featureGroup(namespace, key, value string) Object {
	kind := attribute(key)
	o := nfdObject("NodeFeatureGroup", namespace, kind, value)
	o.Metadata.Labels["topograph.run/group-type"] = kind
	o.Metadata.Annotations = map[string]string{"topograph.run/label-key": key, "topograph.run/label-value": value}
	o.Spec = encode(featureGroupSpec{[]groupRule{{
		Name:          kind + " equals " + value,
		MatchFeatures: []featureMatch{{nfdFeature, map[string]expression{kind: {"In", []string{value}}}}},
	}}})
	return o
}

// attribute turns "fabric.topograph.run/tier-0" into "fabric-tier-0".
func attribute(key string) string { return strings.Replace(key, ".topograph.run/", "-", 1) }

func nfdObject(kind, namespace, prefix, value string) Object {
	sum := sha256.Sum256([]byte(value))
	name := "topograph-" + prefix + "-" + slug(value)
	name = fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), toponame.MaxLen-9)], "-"), sum[:4])
	return Object{APIVersion: "nfd.k8s-sigs.io/v1alpha1", Kind: kind, Metadata: Metadata{
		Name: name, Namespace: namespace,
		Labels: map[string]string{
			"app.kubernetes.io/managed-by": "topograph",
			"topograph.run/engine":         "nfd",
			"topograph.run/resource":       strings.ToLower(kind),
		},
	}}
}
