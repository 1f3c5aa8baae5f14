package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const patience = 2 * time.Minute

// await polls until ok, which may fail the test itself.
func await(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for start, pause := time.Now(), time.Millisecond; !ok(); pause = min(2*pause, 50*time.Millisecond) {
		require.Less(t, time.Since(start), patience, "waiting for %s", what)
		time.Sleep(pause)
	}
}

// text returns what a file holds, or nothing if it does not exist yet.
func text(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

func write(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

// daemon is a program that can be killed and started again. If the test fails, the
// end of its output is shown.
type daemon struct {
	t         testing.TB
	args, env []string
	log       string
	cmd       *exec.Cmd
	exited    chan struct{}
}

func startDaemon(t testing.TB, env []string, args ...string) *daemon {
	d := &daemon{t: t, args: args, env: env, log: filepath.Join(t.TempDir(), "output")}
	d.start()
	t.Cleanup(func() {
		d.kill()
		if output := text(d.log); t.Failed() {
			t.Logf("%v:\n%s", d.args, output[max(0, len(output)-4000):])
		}
	})
	return d
}

func (d *daemon) start() {
	log, err := os.OpenFile(d.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(d.t, err)
	defer log.Close()
	cmd, exited := exec.Command(d.args[0], d.args[1:]...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), d.env...), log, log
	require.NoError(d.t, cmd.Start())
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // The outcome is in ProcessState.
		close(exited)
	}()
}

func (d *daemon) signal(sig syscall.Signal) { _ = d.cmd.Process.Signal(sig) }

func (d *daemon) kill() {
	d.signal(syscall.SIGKILL)
	<-d.exited
}

func (d *daemon) requireAlive() {
	d.t.Helper()
	select {
	case <-d.exited:
		require.FailNow(d.t, "ended by itself", "%v: %v", d.args, d.cmd.ProcessState)
	default:
	}
}
