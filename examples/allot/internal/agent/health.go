package agent

import (
	"context"
	"slices"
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
)

// monitor checks the node's health and repairs it, never both at once.
type monitor struct {
	cfg     Config
	store   *store
	changed func()
	checked chan struct{} // closed after the first check
	wake    chan struct{}

	mu     sync.Mutex
	known  bool // there has been a check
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
	saved, diskFault := m.store.read()
	m.mu.Lock()
	defer m.mu.Unlock()
	health := m.describe(slices.Concat(m.events, m.standing), m.script)
	health.Repaired, health.RepairError = m.repaired, m.repairError
	if !m.known { // The last incarnation's findings stand.
		health.Problems, health.BadGPUs = append(health.Problems, saved.Problems...), append(health.BadGPUs, saved.BadGPUs...)
	}
	if diskFault != nil {
		health.Problems = append(health.Problems, nodeapi.Problem{Source: nodeapi.Disk, Detail: supervisor.OneLine(diskFault.Error())})
	}
	return health
}

func (m *monitor) describe(faults []nvml.Fault, script []nodeapi.Problem) (health nodeapi.Health) {
	for _, fault := range faults {
		detail := fault.Reason
		if fault.GPU >= 0 {
			detail = fault.String()
		}
		health.Problems = append(health.Problems, nodeapi.Problem{Source: nodeapi.GPUFault, Detail: supervisor.OneLine(detail)})
		if fault.GPU >= 0 && fault.GPU < m.cfg.Machine.GPUs {
			health.BadGPUs = append(health.BadGPUs, fault.GPU)
		}
	}
	health.Problems = append(health.Problems, script...)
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
	if m.awaitRepairHook(ctx); ctx.Err() != nil {
		return
	}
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
	if found := m.describe(faults, script); !slices.Equal(found.Problems, saved.Problems) {
		m.store.update(func(s *savedState) { s.Problems, s.BadGPUs = found.Problems, found.BadGPUs })
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known && slices.Equal(faults, m.standing) && slices.Equal(script, m.script) && saved.Repair == m.repaired {
		return
	}
	if len(faults)+len(script) > 0 {
		m.cfg.Logger.Warn("health check failed", "gpus", faults, "script", script)
	} else if len(m.standing)+len(m.script) > 0 {
		m.cfg.Logger.Info("health check passed")
	}
	m.known = true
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
