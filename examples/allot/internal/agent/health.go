package agent

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/agent/supervisor"
	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
	"github.com/allot-sched/allot/topology/nvml"
)

const (
	// confirmAfter is the pause before a failed health script gets its second run.
	confirmAfter = time.Second
	// maxEvents bounds the faults kept from a GPU that announces them endlessly.
	maxEvents = 16
	repairLog = "repair.log"
)

// monitor checks the node's health and repairs it, never both at once.
type monitor struct {
	cfg     Config
	store   *store
	changed func()
	checked chan struct{} // closed after the first check
	wake    chan struct{}

	mu     sync.Mutex
	script []nodeapi.Problem
	// standing faults go when the GPU recovers; events stay until a repair.
	standing, events []nvml.Fault
	wanted, repaired uint64
	repairError      string
}

func newMonitor(cfg Config, store *store, changed func()) *monitor {
	return &monitor{
		cfg: cfg, store: store, changed: changed, checked: make(chan struct{}), wake: make(chan struct{}, 1),
	}
}

func (m *monitor) health() nodeapi.Health {
	_, diskFault := m.store.read()
	m.mu.Lock()
	defer m.mu.Unlock()
	health := nodeapi.Health{Repaired: m.repaired, RepairError: m.repairError}
	for _, fault := range slices.Concat(m.events, m.standing) {
		detail := fault.Reason
		if fault.GPU >= 0 {
			detail = fault.String()
		}
		health.Problems = append(health.Problems, nodeapi.Problem{Source: nodeapi.GPUFault, Detail: supervisor.OneLine(detail)})
		if fault.GPU >= 0 && fault.GPU < m.cfg.Machine.GPUs {
			health.BadGPUs = append(health.BadGPUs, fault.GPU)
		}
	}
	health.Problems = append(health.Problems, m.script...)
	if diskFault != nil {
		health.Problems = append(health.Problems, nodeapi.Problem{Source: nodeapi.Disk, Detail: supervisor.OneLine(diskFault.Error())})
	}
	return health
}

func (m *monitor) requestRepair(number uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wanted != number {
		m.wanted = number
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}

func (m *monitor) announce(fault nvml.Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.events) < maxEvents && !slices.Contains(m.events, fault) {
		m.events = append(m.events, fault)
		m.cfg.Logger.Warn("GPU fault", "fault", fault.String())
		m.changed()
	}
}

func (m *monitor) run(ctx context.Context) {
	gpus := openGPUs(m.cfg.Machine, m.announce)
	defer func() { gpus.close() }()
	m.check(ctx, gpus)
	close(m.checked)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(m.cfg.HealthInterval):
		case <-m.wake:
			m.mu.Lock()
			number := m.wanted
			m.mu.Unlock()
			if saved, _ := m.store.read(); number != saved.Repair {
				gpus.close() // A GPU cannot be reset while anything holds it open.
				m.repair(ctx, number)
				gpus = openGPUs(m.cfg.Machine, m.announce)
			}
		}
		m.check(ctx, gpus)
	}
}

// check looks at everything. It also completes a repair, even one that an earlier
// incarnation began, since the server wants the outcome together with fresh health.
func (m *monitor) check(ctx context.Context, gpus *gpuProbe) {
	if _, fault := m.store.read(); fault != nil {
		m.store.probe()
	}
	faults, script := gpus.faults(ctx), m.runScript(ctx)
	if ctx.Err() != nil {
		return
	}
	saved, _ := m.store.read()
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Equal(faults, m.standing) && slices.Equal(script, m.script) && saved.Repair == m.repaired {
		return
	}
	if len(faults)+len(script) > 0 {
		m.cfg.Logger.Warn("health check failed", "gpus", faults, "script", script)
	} else if len(m.standing)+len(m.script) > 0 {
		m.cfg.Logger.Info("health check passed")
	}
	m.standing, m.script, m.repaired, m.repairError = faults, script, saved.Repair, saved.RepairError
	m.changed()
}

// runScript needs two failures in a row, so that a hiccup drains no node.
func (m *monitor) runScript(ctx context.Context) []nodeapi.Problem {
	if m.cfg.HealthScript == "" {
		return nil
	}
	try := func() error {
		var output tail
		err := runHook(ctx, m.cfg.HealthScript, m.cfg.HealthTimeout, nil, &output)
		return output.explain(err)
	}
	if try() == nil {
		return nil
	}
	select {
	case <-ctx.Done():
	case <-time.After(min(confirmAfter, m.cfg.HealthInterval)):
	}
	if err := try(); err != nil {
		return []nodeapi.Problem{{Source: nodeapi.Script, Detail: supervisor.OneLine("health script: " + err.Error())}}
	}
	return nil
}

// repair stores the number first, because the hook may reboot the node. If the
// agent is stopped meanwhile, the hook is left to finish.
func (m *monitor) repair(ctx context.Context, number uint64) {
	m.store.update(func(s *savedState) { s.Repair, s.RepairError = number, "" })
	m.cfg.Logger.Info("repairing the node")
	done := make(chan error, 1)
	go func() { done <- m.runRepairHook(context.WithoutCancel(ctx)) }()
	select {
	case <-ctx.Done():
	case err := <-done:
		if err != nil {
			m.cfg.Logger.Error("repair failed", "error", err)
			m.store.update(func(s *savedState) { s.RepairError = supervisor.OneLine(err.Error()) })
			return
		}
		// They stand until the check that follows, so the node is never seen healthy early.
		m.mu.Lock()
		defer m.mu.Unlock()
		m.standing, m.events = append(m.events, m.standing...), nil
	}
}

func (m *monitor) runRepairHook(ctx context.Context) error {
	if m.cfg.RepairHook == "" {
		return errors.New("the node has no repair hook")
	}
	health := m.health()
	var problems, gpus []string
	for _, problem := range health.Problems {
		problems = append(problems, string(problem.Source)+": "+problem.Detail)
	}
	for _, gpu := range slices.Compact(slices.Sorted(slices.Values(health.BadGPUs))) {
		gpus = append(gpus, strconv.Itoa(gpu))
	}
	env := []string{"ALLOT_PROBLEMS=" + strings.Join(problems, "\n"), "ALLOT_BAD_GPUS=" + strings.Join(gpus, ",")}

	// A file outlives the agent, as a pipe would not. A full disk may be the very
	// fault, though, so the hook runs without one.
	var output tail
	log, err := os.OpenFile(filepath.Join(m.cfg.Dir, repairLog), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		err = runHook(ctx, m.cfg.RepairHook, m.cfg.RepairTimeout, env, &output)
		return output.explain(err)
	}
	defer log.Close()
	err = runHook(ctx, m.cfg.RepairHook, m.cfg.RepairTimeout, env, log)
	_, _ = io.Copy(&output, io.NewSectionReader(log, 0, math.MaxInt64))
	return output.explain(err)
}
