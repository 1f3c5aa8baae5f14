package oracle_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allot-sched/allot/topology/cloud/oracle"
)

func Example() {
	config := oracle.Config{Region: "us-ashburn-1"}
	tree, err := config.Discover(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Len(), "nodes in", tree.Tiers(), "tiers")
}
