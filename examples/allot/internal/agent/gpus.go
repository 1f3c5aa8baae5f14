package agent

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/nvidiasmi"
	"github.com/allot-sched/allot/topology/nvml"
)

// driverTimeout is how long a driver may take to answer. One with a sick GPU can hang.
const driverTimeout = 2 * time.Minute

// discoverGPUs returns no GPUs, and no error, on a machine without a driver.
func discoverGPUs(ctx context.Context) (topology.Node, error) {
	const name = "this"
	tree, err := nvml.Config{Name: name}.Discover(ctx)
	if errors.Is(err, nvml.ErrUnavailable) {
		tree, err = nvidiasmi.Config{Name: name}.Discover(ctx)
	}
	if errors.Is(err, exec.ErrNotFound) {
		return topology.Node{}, nil
	}
	if err != nil {
		return topology.Node{}, err
	}
	return tree.Node(0), nil
}

// gpuProbe asks after the GPUs' health, through NVML or else nvidia-smi.
type gpuProbe struct {
	want    int // GPUs that there should be
	library *nvml.Library
	// pending is the answer to a question that the driver has not yet answered.
	pending chan []nvml.Fault
}

func openGPUs(machine nodeapi.Machine, announce func(nvml.Fault)) *gpuProbe {
	if machine.Pretend || machine.GPUs == 0 {
		return &gpuProbe{}
	}
	p := &gpuProbe{want: machine.GPUs}
	if library, err := nvml.Open(nvml.Config{Name: "this"}); err == nil {
		p.library = library
		// A driver that fails here fails the next check too.
		go library.Watch(context.Background(), announce) //nolint:errcheck
	}
	return p
}

func (p *gpuProbe) close() {
	if p.library == nil {
		return
	}
	closed := make(chan error, 1)
	go func() { closed <- p.library.Close() }()
	select {
	case <-closed:
	case <-time.After(10 * time.Second): // The repair hook must run even if the driver hangs.
	}
}

func (p *gpuProbe) faults(ctx context.Context) []nvml.Fault {
	if p.want == 0 {
		return nil
	}
	if p.pending == nil {
		p.pending = make(chan []nvml.Fault, 1)
		go func(answer chan<- []nvml.Fault) { answer <- p.ask(ctx) }(p.pending)
	}
	select {
	case faults := <-p.pending:
		p.pending = nil
		return faults
	case <-ctx.Done():
		return nil
	case <-time.After(driverTimeout):
		return nodeFault("the GPU driver does not answer")
	}
}

func (p *gpuProbe) ask(ctx context.Context) (faults []nvml.Fault) {
	var provider topology.Provider = nvidiasmi.Config{Name: "this"}
	if p.library != nil {
		provider = p.library
	}
	tree, err := provider.Discover(ctx)
	if err != nil {
		return nodeFault(err.Error())
	}
	for _, finding := range tree.Findings() {
		if finding.Code == topology.Unhealthy {
			faults = append(faults, nodeFault(finding.Message)...)
		}
	}
	if len(faults) > 0 && p.library != nil {
		// NVML can also say which GPU each is about.
		if precise, err := p.library.Faults(); err == nil && len(precise) > 0 {
			faults = precise
		}
	}
	if found := countGPUs(tree.Node(0).Inside); found < p.want {
		faults = append(faults, nodeFault(fmt.Sprintf("the driver sees %d of %d GPUs", found, p.want))...)
	}
	return faults
}

func nodeFault(reason string) []nvml.Fault { return []nvml.Fault{{GPU: -1, Reason: reason}} }

func countGPUs(inside *topology.Inside) int {
	if inside == nil {
		return 0
	}
	return len(inside.GPUs)
}
