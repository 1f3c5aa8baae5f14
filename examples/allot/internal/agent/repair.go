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
	"time"

	"golang.org/x/sys/unix"

	"github.com/allot-sched/allot/examples/allot/internal/agent/supervisor"
)

// repairLog is the hook's output. It is locked while the hook runs.
const repairLog = "repair.log"

// repair stores the number first, because the hook may reboot the node. If the
// agent is stopped meanwhile, the hook is left to finish.
func (m *monitor) repair(ctx context.Context, number uint64) {
	m.store.update(func(s *savedState) {
		s.Repair, s.RepairError, s.RepairUntil = number, "", time.Now().Add(m.cfg.RepairTimeout)
	})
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
	// The hook shares the lock, and so keeps it if the agent goes. What the hook
	// leaves in the background must not.
	_ = unix.Flock(int(log.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	defer unix.Flock(int(log.Fd()), unix.LOCK_UN) //nolint:errcheck // It cannot fail.
	err = runHook(ctx, m.cfg.RepairHook, m.cfg.RepairTimeout, env, log)
	_, _ = io.Copy(&output, io.NewSectionReader(log, 0, math.MaxInt64))
	return output.explain(err)
}

// awaitRepairHook waits for a hook that an earlier incarnation left running, or
// the node would take work while its GPUs are being reset.
func (m *monitor) awaitRepairHook(ctx context.Context) {
	log, err := os.Open(filepath.Join(m.cfg.Dir, repairLog))
	if err != nil {
		return
	}
	defer log.Close()
	saved, _ := m.store.read()
	for time.Now().Before(saved.RepairUntil) && errors.Is(unix.Flock(int(log.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}
