package topology_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"log"
	"strings"

	"github.com/allot-sched/allot/topology"
)

func ExampleBuild() {
	tree, err := topology.Build([]topology.Node{
		{Name: "gpu10", Path: []string{"rack2", "spine"}},
		{Name: "gpu2", Path: []string{"rack1", "spine"}},
		{Name: "gpu1", Path: []string{"rack1", "spine"}},
		{Name: "login"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, rack := range tree.Domains(0) {
		fmt.Println(rack.Name, "has", rack.Len(), "from", tree.Node(rack.Start).Name)
	}
	fmt.Println(tree.Findings())
	// Output:
	// rack1 has 2 from gpu1
	// rack2 has 1 from gpu10
	// [no-path: login is under no switch]
}

func ExampleGenerate() {
	tree, err := topology.Generate(topology.Regular{Nodes: 576, Fanout: []int{18, 8}, NodesPerAccelerator: 18})
	if err != nil {
		log.Fatal(err)
	}
	last := tree.Node(575)
	fmt.Println(last.Name, last.Path, last.Accelerator)
	// Output: node576 [leaf32 spine4 core1] nvl32
}

// inventory is a provider over an in-house export: node, rack, row.
type inventory struct{ export string }

func (inv inventory) Discover(context.Context) (*topology.Tree, error) {
	rows, err := csv.NewReader(strings.NewReader(inv.export)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("inventory: %w", err)
	}
	var nodes []topology.Node
	for _, row := range rows {
		nodes = append(nodes, topology.Node{Name: row[0], Path: row[1:]})
	}
	return topology.Build(nodes)
}

// A provider of your own is one method. A Tracker keeps its last good answer.
func ExampleProvider() {
	source := &inventory{"gpu1,rack1,row1\ngpu2,rack2,row1\n"}
	tracker := topology.Tracker{Provider: source}
	view := tracker.Refresh(context.Background())
	fmt.Println(view.Tree.Len(), "nodes; stale:", view.Stale)

	source.export = ""
	view = tracker.Refresh(context.Background())
	fmt.Println(view.Tree.Len(), "nodes; stale:", view.Stale)
	// Output:
	// 2 nodes; stale: <nil>
	// 2 nodes; stale: the topology came back empty
}

func ExampleMerge() {
	tiers, err := topology.Build([]topology.Node{{Name: "gpu1.example.org", Path: []string{"leaf1"}}})
	if err != nil {
		log.Fatal(err)
	}
	nvlink, err := topology.Build([]topology.Node{{Name: "GPU1", Accelerator: "rack-a"}})
	if err != nil {
		log.Fatal(err)
	}
	tree, err := topology.Merge(tiers, nvlink)
	if err != nil {
		log.Fatal(err)
	}
	n := tree.Node(0)
	fmt.Println(n.Name, n.Path, n.Accelerator)
	// Output: gpu1.example.org [leaf1] rack-a
}
