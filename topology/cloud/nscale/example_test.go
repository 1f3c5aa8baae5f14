package nscale_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/allot-sched/allot/topology/cloud/nscale"
)

func Example() {
	config := nscale.Config{URL: "https://radar.example.com", Organization: "training", Region: "no-1", Token: os.Getenv("NSCALE_TOKEN")}
	tree, err := config.Discover(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Len(), "nodes in", tree.Tiers(), "tiers")
}
