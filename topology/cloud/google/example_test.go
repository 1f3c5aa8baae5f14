package google_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allot-sched/allot/topology/cloud/google"
)

func Example() {
	config := google.Config{Project: "training", Zone: "us-central1-a"}
	tree, err := config.Discover(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Len(), "nodes in", tree.Tiers(), "tiers")
}
