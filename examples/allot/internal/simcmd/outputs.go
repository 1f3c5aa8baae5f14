package simcmd

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/internal/budgetfile"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/scheduler/sim"
)

// checkOutputs keeps a slip of the flags from overwriting an input.
func (o *options) checkOutputs() error {
	if o.events != "" && o.events != os.DevNull && filepath.Clean(o.events) == filepath.Clean(o.report) {
		return fmt.Errorf("--events and --report both name %s", o.events)
	}
	for _, output := range []string{o.events, o.report} {
		out, err := os.Stat(output)
		if err != nil || !out.Mode().IsRegular() {
			continue
		}
		for _, input := range append([]string{o.jobs, o.faults, o.budgets, o.topology}, o.compare...) {
			if in, err := os.Stat(input); err == nil && os.SameFile(in, out) {
				return fmt.Errorf("%s is an input, and will not be overwritten", output)
			}
		}
	}
	return nil
}

// withOutput has write fill the file at path, which is replaced only if write
// succeeds. For an empty path the writer is nil.
func withOutput(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return write(nil)
	case "-":
		return write(cmd.OutOrStdout())
	}
	fill := func(file *os.File) error {
		err := write(file)
		return cmp.Or(err, file.Close())
	}
	// A pipe, a device or a link is written through, not replaced.
	mode := fs.FileMode(0o666)
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
		if err != nil {
			return err
		}
		return fill(file)
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	draft := filepath.Join(filepath.Dir(path), ".allot-"+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft)
	if err := fill(file); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// writeInputs saves a made-up month, as files that give the same simulation.
func writeInputs(folder string, c sim.Config) error {
	budgets, err := budgetfile.Format(budgetfile.File{Budgets: c.Budgets, Policy: c.Engine.Policy, Books: c.Engine.Books}, c.Epoch)
	if err != nil {
		return err
	}
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }
	unless := func(d, absent time.Duration) string {
		if d == absent {
			return ""
		}
		return seconds(d)
	}
	jobs := [][]string{{"id", "submit", "group", "owner", "gpus", "duration", "min_runtime", "tag", "resumable", "patience", "within"}}
	for _, j := range c.Jobs {
		jobs = append(jobs, []string{
			j.ID, seconds(j.Submit), j.Group, j.Owner, strconv.Itoa(j.GPUs), seconds(j.Duration), seconds(j.MinRuntime),
			j.Tag, strconv.FormatBool(j.Resumable), unless(j.Patience, 0), j.Within,
		})
	}
	faults := [][]string{{"start", "end", "node", "kind"}}
	for _, f := range c.Faults {
		faults = append(faults, []string{seconds(f.Start), unless(f.End, scheduler.Never), f.Node, string(f.State)})
	}

	names, contents := []string{"budgets.yaml", "jobs.csv", "faults.csv"}, [][]byte{budgets, formatCSV(jobs), formatCSV(faults)}
	for i, name := range names {
		path := filepath.Join(folder, name)
		if old, err := os.ReadFile(path); err == nil && !bytes.Equal(old, contents[i]) {
			return fmt.Errorf("%s exists, and will not be overwritten", path)
		}
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	for i, name := range names {
		if err := os.WriteFile(filepath.Join(folder, name), contents[i], 0o666); err != nil {
			return err
		}
	}
	return nil
}

func formatCSV(rows [][]string) []byte {
	var b bytes.Buffer
	_ = csv.NewWriter(&b).WriteAll(rows) // A Buffer does not fail.
	return b.Bytes()
}
