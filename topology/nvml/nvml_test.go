package nvml_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/topology/nvml"
)

func TestNoDriver(t *testing.T) {
	_, err := nvml.Config{Library: filepath.Join(t.TempDir(), "libnvidia-ml.so.1")}.Discover(t.Context())
	require.ErrorIs(t, err, nvml.ErrUnavailable)
}

func Example() {
	lib, err := nvml.Open(nvml.Config{})
	if errors.Is(err, nvml.ErrUnavailable) {
		fmt.Println("no NVIDIA driver here")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	defer lib.Close()

	ctx := context.Background()
	tree, err := lib.Discover(ctx)
	if err != nil {
		log.Fatal(err)
	}
	node := tree.Node(0)
	fmt.Printf("%d GPUs in NVLink domain %q\n", len(node.Inside.GPUs), node.Accelerator)

	err = lib.Watch(ctx, func(f nvml.Fault) { fmt.Println("drain this node:", f) })
	log.Print(err)
}
