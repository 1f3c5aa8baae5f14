package nebius_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allot-sched/allot/topology/cloud/nebius"
)

func Example() {
	config := nebius.Config{Project: "project-e00training"}
	tree, err := config.Discover(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Len(), "nodes in", tree.Tiers(), "tiers")
}
