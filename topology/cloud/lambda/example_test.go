package lambda_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/allot-sched/allot/topology/cloud/lambda"
)

func Example() {
	config := lambda.Config{Workspace: "training", Region: "us-east-3", Token: os.Getenv("LAMBDA_TOKEN")}
	tree, err := config.Discover(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Len(), "nodes in", tree.Tiers(), "tiers")
}
