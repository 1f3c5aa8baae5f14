package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/examples/allot/internal/server"
)

const (
	levelSamples = 120
	// A shorter soak ends before its history has filled and been trimmed a few times.
	shortestToLevel = 10 * time.Minute
)

// gauges are what must level off. From the middle of a soak to its end each may grow
// by a factor, and by some slack. The state file grows in steps of some 2 MiB, so its
// contents are measured too. The transport's handlers come and go with the load;
// restingGoroutines gives the exact count without them.
var gauges = [...]struct {
	name, metric        string
	unit, factor, slack float64
}{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20, 1.25, 0},
	{"heap goal MiB", "go_memstats_next_gc_bytes", 1 << 20, 1.25, 0},
	{"goroutines", "go_goroutines", 1, 1.25, 16},
	{"open files", "process_open_fds", 1, 1.25, 0},
	{"backup MiB", "backup_bytes", 1 << 20, 1.25, 0},
	{"state file MiB", "file_bytes", 1 << 20, 1, 2.5},
}

// level is one reading of the gauges.
type level [len(gauges)]float64

func (c *cluster) level() (l level) {
	// A backup also waits for a server that is restarting.
	backup, err := c.Backup(c.t.Context())
	require.NoError(c.t, err)
	defer backup.Close()
	size, err := io.Copy(io.Discard, backup)
	require.NoError(c.t, err)
	file, err := os.Stat(filepath.Join(c.data, server.StateFile))
	require.NoError(c.t, err)

	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.Addr()+"/metrics", nil)
	require.NoError(c.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	metrics = fmt.Appendf(metrics, "\nbackup_bytes %d\nfile_bytes %d\n", size, file.Size())

	for i, gauge := range gauges {
		found := regexp.MustCompile(`(?m)^` + gauge.metric + ` (.*)$`).FindSubmatch(metrics)
		require.NotNil(c.t, found, gauge.metric)
		value, err := strconv.ParseFloat(string(found[1]), 64)
		require.NoError(c.t, err)
		l[i] = value / gauge.unit
	}
	return l
}

// restingGoroutines counts an idle server's goroutines, but for the transport's idle
// handlers. It restarts the server, since the stacks come from SIGQUIT.
func (c *cluster) restingGoroutines() (count, idleHandlers int) {
	before := len(text(c.server.log))
	c.server.signal(syscall.SIGQUIT)
	<-c.server.exited
	for _, stack := range strings.Split(text(c.server.log)[before:], "\ngoroutine ")[1:] {
		if strings.Contains(stack, "(*Endpoint).work(") && !strings.Contains(stack, "(*Endpoint).run(") {
			idleHandlers++
		} else {
			count++
		}
	}
	c.server.start()
	return count, idleHandlers
}

// checkLevels compares the last sixth of a soak with the fourth.
func checkLevels(t *testing.T, levels []level) {
	for i, gauge := range gauges {
		var sixths [6]float64
		for part := range sixths {
			samples := levels[part*len(levels)/6 : (part+1)*len(levels)/6]
			for _, sample := range samples {
				sixths[part] += sample[i]
			}
			sixths[part] /= float64(len(samples))
		}
		t.Logf("%-15s %7.1f", gauge.name, sixths)
		if *soakFor >= shortestToLevel {
			assert.LessOrEqual(t, sixths[5], sixths[3]*gauge.factor+gauge.slack, gauge.name)
		}
	}
	if *soakFor < shortestToLevel {
		t.Logf("levelling off is judged only in a soak of %v or more", shortestToLevel)
	}
}
