package sim

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/allot-sched/allot/scheduler/sim/internal/table"
)

// The columns that mark a file as sacct's output.
var (
	sacctColumns    = []string{"Submit", "Elapsed", "AllocTRES"}
	sacctRawColumns = []string{"Submit", "ElapsedRaw", "AllocTRES"}
)

var minutesAndSeconds = regexp.MustCompile(`^(\d\d):([0-5]\d)$`)

// sacctLike matches sacct's header in any layout, and a row that came without one.
var sacctLike = regexp.MustCompile(`\bJobID\w*[| ].*\b(Account|Elapsed|Alloc\w+)\b|\|.*\bcpu=\d`)

// explainMissing tells the user of sacct how to get what is missing. Naming
// columns would not help, so that error is no [ErrMissingColumn].
func explainMissing(missing *table.MissingError, options ReadOptions) error {
	if len(options.Columns) > 0 || !sacctLike.MatchString(missing.First) {
		return missingColumnError{missing}
	}
	return fmt.Errorf("%s: this looks like sacct's output, without the columns needed; save it, with its header, by "+
		"sacct --parsable2 --format JobID,Account,User,Submit,Elapsed,AllocTRES", missing.File)
}

// findSacctColumns lets chosen columns stand in for sacct's, as in group=Partition.
func (r *jobReader) findSacctColumns(names, chosen map[string]string) error {
	for _, ours := range jobColumns {
		if theirs := chosen[ours]; theirs != "" && !r.rows.Has(theirs) {
			return missingColumnError{fmt.Errorf("%s:%d: no column named %s", r.name, r.rows.HeaderLine, theirs)}
		}
	}
	c, full, sparse := &r.col, r.rows.Column, r.rows.SparseColumn
	c.id, c.submit = full(chosen["id"], "JobID", "JobIDRaw"), full(chosen["submit"], "Submit")
	c.group, c.owner = full(chosen["group"], "Account"), full(chosen["owner"], "User")
	c.duration, c.gpus = full(chosen["duration"], "Elapsed", "ElapsedRaw"), full("AllocTRES")
	c.minRuntime, c.resumable = sparse(names["min_runtime"]), sparse(names["resumable"])
	c.tag, c.patience, c.within = sparse(names["tag"]), sparse(names["patience"]), sparse(names["within"])
	c.start = sparse("Start")
	r.rows.Unescaped("JobName")
	if c.id == table.Absent {
		return missingColumnError{fmt.Errorf("%s:%d: no column named JobID, which tells sacct's jobs from their steps", r.name, r.rows.HeaderLine)}
	}
	return nil
}

func (r *jobReader) sacctRow() {
	rows, c := r.rows, &r.col
	if strings.Contains(rows.Text(c.id), ".") {
		r.trace.Skipped.Steps++
		return
	}
	start, tres := rows.Text(c.start), rows.Text(c.gpus)
	var elapsed time.Duration
	if tres != "" && start != "None" && start != "Unknown" {
		elapsed = r.elapsed()
	}
	if elapsed == 0 {
		r.trace.Skipped.NeverRan++
		return
	}
	gpus, err := gpusOf(tres)
	if err != nil {
		rows.Fail(c.gpus, err)
	}
	r.add(gpus, elapsed)
}

// elapsed reads Slurm's [DD-[HH:]]MM:SS.
func (r *jobReader) elapsed() time.Duration {
	if parts := minutesAndSeconds.FindStringSubmatch(r.rows.Text(r.col.duration)); parts != nil {
		d, _ := time.ParseDuration(parts[1] + "m" + parts[2] + "s") // The pattern has checked it.
		return d
	}
	return r.rows.Span(r.col.duration)
}

// gpusOf counts the GPUs in a list like "cpu=8,gres/gpu=2,gres/gpu:a100=2".
// Counts by model repeat the total, and are used only where it is missing.
func gpusOf(tres string) (int, error) {
	total, byModel := -1, 0
	for item := range strings.SplitSeq(tres, ",") {
		name, value, found := strings.Cut(strings.ToLower(strings.TrimSpace(item)), "=")
		if !found {
			return 0, errors.New("want a list like cpu=8,gres/gpu=2")
		}
		if name != "gres/gpu" && !strings.HasPrefix(name, "gres/gpu:") {
			continue
		}
		n, err := strconv.ParseUint(value, 10, 24)
		if err != nil {
			return 0, fmt.Errorf("%.40q is not a number of GPUs", value)
		}
		if name == "gres/gpu" {
			total = int(n)
		} else {
			byModel += int(n)
		}
	}
	if total < 0 {
		return byModel, nil
	}
	return total, nil
}
