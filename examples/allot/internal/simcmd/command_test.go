package simcmd

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/allot-sched/allot/scheduler/sim"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"allot": func() {
		root := &cobra.Command{Use: "allot", SilenceUsage: true, SilenceErrors: true}
		root.AddCommand(New())
		if err := root.Execute(); err != nil {
			fmt.Fprintln(os.Stderr, "allot:", err)
			os.Exit(1)
		}
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}

func TestProgress(t *testing.T) {
	var out bytes.Buffer
	v := variant{"allot", sim.Config{Until: 37 * 24 * time.Hour, Jobs: make([]sim.Job, 9)}}
	assert.Nil(t, newProgress(&out).follow(v), "only a terminal gets progress")

	p := &progress{out: &out}
	p.follow(v)(50*time.Hour, 4)
	p.clear()
	assert.Equal(t, "\r\x1b[KSimulating \"allot\": day 2 of 37, 4 of 9 jobs in\r\x1b[K", out.String())
}
