package aws_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allot-sched/allot/topology/cloud/aws"
)

func Example() {
	config := aws.Config{Region: "us-east-2", Nodes: map[string]string{"i-0123456789abcdef0": "gpu01"}}
	tree, err := config.Discover(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Len(), "nodes in", tree.Tiers(), "tiers")
}
