package kube_test

import (
	"fmt"
	"log"
	"os"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/kube"
)

// Read a platform's labels, and work out the patch that adds Topograph's.
func Example() {
	node := kube.Node{Name: "gpu01", Labels: map[string]string{
		"topology.nebius.com/tier-1": "leaf-a",
		"topology.nebius.com/tier-2": "spine",
	}}
	tree, err := kube.Source{}.Tree([]kube.Node{node})
	if err != nil {
		log.Fatal(err)
	}
	var options kube.LabelOptions
	labels, err := kube.Labels(tree, options)
	if err != nil {
		log.Fatal(err)
	}
	for key, value := range options.Patch(node.Labels, labels["gpu01"]) {
		fmt.Println(key, *value)
	}
	// Unordered output:
	// fabric.topograph.run/tier-0 leaf-a
	// fabric.topograph.run/tier-1 spine
}

func ExampleKueueTopology() {
	tree, err := topology.Build([]topology.Node{{Name: "gpu01", Path: []string{"leaf-a", "spine"}}})
	if err != nil {
		log.Fatal(err)
	}
	object, err := kube.KueueTopology(tree, kube.TopologyOptions{Name: "fabric"})
	if err != nil {
		log.Fatal(err)
	}
	if err := object.WriteYAML(os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// apiVersion: kueue.x-k8s.io/v1beta2
	// kind: Topology
	// metadata:
	//   name: fabric
	// spec:
	//   levels:
	//     - nodeLabel: fabric.topograph.run/tier-1
	//     - nodeLabel: fabric.topograph.run/tier-0
	//     - nodeLabel: kubernetes.io/hostname
}
