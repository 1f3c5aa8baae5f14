package agent

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
	"github.com/allot-sched/allot/topology/nvml"
)

const topologyDir = "../../../../topology"

func skipWithRealDriver(t *testing.T) {
	if library, err := nvml.Open(nvml.Config{}); !errors.Is(err, nvml.ErrUnavailable) {
		if err == nil {
			library.Close()
		}
		t.Skip("this machine has a GPU driver")
	}
}

func TestGPUsThroughNvidiaSMI(t *testing.T) {
	skipWithRealDriver(t)
	dir, path := t.TempDir(), os.Getenv("PATH")
	t.Setenv("PATH", dir)
	machine, err := Discover(t.Context(), -1)
	require.NoError(t, err)
	assert.Zero(t, machine.GPUs)
	assert.Positive(t, machine.MemoryBytes)

	fixtures, err := filepath.Abs(topologyDir + "/nvidiasmi/testdata")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(`#!/bin/sh
[ -e "$0.sick" ] && action=Reset || action=None
[ "$1" != -q ] || sed "/Recovery Action/s/None/$action/" '`+fixtures+`/query.txt'
`), 0o755))
	t.Setenv("PATH", dir+":"+path)
	for asked, want := range map[int]struct {
		gpus    int
		pretend bool
	}{-1: {2, false}, 0: {0, false}, 1: {1, false}, 2: {2, false}, 8: {8, true}} {
		machine, err := Discover(t.Context(), asked)
		require.NoError(t, err)
		assert.Equal(t, want.gpus, machine.GPUs, asked)
		assert.Equal(t, want.pretend, machine.Pretend, asked)
	}

	machine, err = Discover(t.Context(), -1)
	require.NoError(t, err)
	assert.NotEmpty(t, machine.Accelerator)
	sick := filepath.Join(dir, "nvidia-smi.sick")
	r := healthRig(t, "true", "rm "+sick, func(c *Config) { c.Machine = machine })
	assert.Empty(t, r.last().Health.Problems)
	require.NoError(t, os.WriteFile(sick, nil, 0o600))
	assert.Equal(t, nodeapi.GPUFault, r.awaitProblem().Source)
	assert.Equal(t, nodeapi.Health{Repaired: 1}, r.repair(1))

	r.stop()
	r.cfg.Machine.GPUs = 4
	r.start()
	assert.Equal(t, "the driver sees 2 of 4 GPUs", r.awaitProblem().Detail)
}

// A process finds the driver's library only through the environment that it began with.
func TestGPUsThroughNVML(t *testing.T) {
	const stubbed = "ALLOT_TEST_STUB_DRIVER"
	if os.Getenv(stubbed) == "" {
		t.Parallel()
		if built, _ := debug.ReadBuildInfo(); runtime.GOOS != "linux" || !strings.Contains(built.String(), "CGO_ENABLED=1") {
			t.Skip("NVML needs Linux and cgo")
		}
		dir := t.TempDir()
		out, err := exec.Command("sh", "-c", `$(go env CC) -w -shared -fPIC -o "$0/libnvidia-ml.so.1" `+
			`-I "$(go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml" `+topologyDir+"/nvml/testdata/stub.c", dir).CombinedOutput()
		require.NoError(t, err, "%s", out)
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), stubbed+"=1", "LD_LIBRARY_PATH="+dir)
		out, err = child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}

	machine, err := Discover(t.Context(), -1)
	require.NoError(t, err)
	assert.Equal(t, 4, machine.GPUs)
	assert.NotEmpty(t, machine.Accelerator)
	r := healthRig(t, "true", `echo "$ALLOT_BAD_GPUS" >bad`, func(c *Config) { c.Machine = machine })
	health := r.awaitReport(func(report nodeapi.Report) bool { return len(report.Health.Problems) == 2 }).Health
	assert.Equal(t, "GPU 1: Xid 79 (fell off the bus)", health.Problems[0].Detail)
	assert.Equal(t, []int{1, 2}, health.BadGPUs)
	r.repair(1)
	assert.Equal(t, "1,2", r.file("bad"))
}

func TestAnAnnouncedFaultLastsUntilARepairSucceeds(t *testing.T) {
	t.Parallel()
	store, err := openStore(t.TempDir())
	require.NoError(t, err)
	defer store.close()
	m := newMonitor(Config{Dir: store.dir, Machine: nodeapi.Machine{GPUs: 2}, RepairHook: "false", HealthInterval: time.Hour}.withDefaults(), store, func() {})
	m.announce(nvml.Fault{GPU: 1, Xid: 79, Reason: "Xid 79"})
	m.repair(t.Context(), 1)
	m.check(t.Context(), &gpuProbe{})
	assert.Equal(t, []int{1}, m.health().BadGPUs)

	m.cfg.RepairHook = "true"
	m.repair(t.Context(), 2)
	assert.Equal(t, []int{1}, m.health().BadGPUs, "not before the check")
	m.check(t.Context(), &gpuProbe{})
	assert.Equal(t, nodeapi.Health{Repaired: 2}, m.health())
}
