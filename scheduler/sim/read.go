package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/allot-sched/allot/internal/timetext"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/scheduler/sim/internal/table"
)

const (
	maxJobs      = 5_000_000
	maxName      = 256
	defaultGroup = "default"
)

var (
	requiredColumns = []string{"submit", "gpus", "duration"}
	jobColumns      = []string{"id", "submit", "group", "owner", "gpus", "duration", "min_runtime", "tag", "resumable", "patience", "within"}
)

// ErrMissingColumn says that a file has no header with the columns needed.
var ErrMissingColumn = errors.New("a column is missing")

// ReadOptions say how to read a trace. The zero value suits this package's own
// columns, and sacct's.
type ReadOptions struct {
	// Columns maps this package's column names to the trace's own.
	Columns map[string]string
	// MinRuntime is for jobs that state none. The default is an hour;
	// [scheduler.Off] makes them unbudgeted.
	MinRuntime time.Duration
}

// Trace is what a file of jobs holds.
type Trace struct {
	// Jobs are in the order of arrival.
	Jobs []Job
	// Epoch is the date of time zero, the earliest submission. It is zero if
	// the file gives seconds from the start.
	Epoch time.Time
	// Ignored names the columns that were not used.
	Ignored []string
	Skipped Skipped
}

// Skipped counts the rows of a trace that are not jobs to simulate.
type Skipped struct {
	Steps    int `json:"steps"`     // sacct's job steps
	NeverRan int `json:"never_ran"` // jobs that sacct shows with no time or no allocation
	NoGPUs   int `json:"no_gpus"`
}

// ReadJobs reads a CSV file with the columns submit, gpus and duration, and
// optionally id, group, owner, min_runtime, tag, resumable, patience and
// within. It also reads the output of
//
//	sacct --parsable2 --format JobID,Account,User,Submit,Elapsed,AllocTRES
//
// The file may be gzipped, or saved by a spreadsheet, and its rows may come in
// any order. Errors call it name. The limits are five million jobs, 20 years,
// and 1 GiB once decompressed.
func ReadJobs(name string, in io.Reader, options ReadOptions) (*Trace, error) {
	names, err := options.columnNames()
	if err != nil {
		return nil, err
	}
	required := []string{names["submit"], names["gpus"], names["duration"]}
	for _, ours := range jobColumns {
		if options.Columns[ours] != "" && !slices.Contains(requiredColumns, ours) {
			required = append(required, names[ours])
		}
	}
	rows, err := table.Open(name, in, required, sacctColumns, sacctRawColumns)
	if missing, ok := errors.AsType[*table.MissingError](err); ok {
		return nil, explainMissing(missing, options)
	} else if err != nil {
		return nil, err
	}

	r := &jobReader{name: name, rows: rows, submits: rows.Moments(), texts: map[string]string{}, minRuntime: setting(options.MinRuntime, time.Hour)}
	isSacct := slices.ContainsFunc(required, func(column string) bool { return !rows.Has(column) })
	read := r.csvRow
	if isSacct {
		read = r.sacctRow
		if err := r.findSacctColumns(names, options.Columns); err != nil {
			return nil, err
		}
	} else {
		r.findColumns(names)
	}
	for rows.Next() {
		if len(r.trace.Jobs) == maxJobs {
			return nil, fmt.Errorf("%s:%d: over the limit of %d jobs", name, rows.Line, maxJobs)
		}
		read()
	}
	if err := r.finish(isSacct); err != nil {
		return nil, err
	}
	return &r.trace, nil
}

type missingColumnError struct{ error }

func (missingColumnError) Is(target error) bool { return target == ErrMissingColumn }

// columnNames returns the trace's name for each of our columns. One of our
// names that the trace uses for something else maps to nothing.
func (o ReadOptions) columnNames() (map[string]string, error) {
	names, taken := make(map[string]string), make(map[string]bool)
	for _, ours := range slices.Sorted(maps.Keys(o.Columns)) {
		if !slices.Contains(jobColumns, ours) || table.Key(o.Columns[ours]) == "" {
			return nil, fmt.Errorf("columns: %.80q: want ours=theirs, where ours is one of %s", ours+"="+o.Columns[ours], strings.Join(jobColumns, ", "))
		}
		names[ours], taken[table.Key(o.Columns[ours])] = o.Columns[ours], true
	}
	for _, ours := range jobColumns {
		if names[ours] == "" && (!taken[table.Key(ours)] || slices.Contains(requiredColumns, ours)) {
			names[ours] = ours
		}
	}
	return names, nil
}

type jobReader struct {
	name       string
	rows       *table.Reader
	submits    *table.Moments
	texts      map[string]string // Lets jobs share their names, and rows be freed.
	minRuntime time.Duration
	trace      Trace

	col struct {
		id, submit, group, owner, gpus, duration, minRuntime, tag, resumable, patience, within table.Column
		start                                                                                  table.Column // sacct's
	}
}

func (r *jobReader) findColumns(names map[string]string) {
	c, full, sparse := &r.col, r.rows.Column, r.rows.SparseColumn
	c.id, c.submit, c.group = full(names["id"]), full(names["submit"]), full(names["group"])
	c.gpus, c.duration = full(names["gpus"]), full(names["duration"])
	c.minRuntime, c.resumable = full(names["min_runtime"]), full(names["resumable"])
	c.owner, c.tag = sparse(names["owner"]), sparse(names["tag"])
	c.patience, c.within = sparse(names["patience"]), sparse(names["within"])
}

func (r *jobReader) csvRow() {
	r.add(r.rows.Count(r.col.gpus), r.rows.Span(r.col.duration))
}

// add reads the rest of the current row.
func (r *jobReader) add(gpus int, duration time.Duration) {
	if gpus == 0 {
		r.trace.Skipped.NoGPUs++
		return
	}
	rows, c := r.rows, &r.col
	job := Job{
		ID: strings.Clone(r.checked(c.id)), Group: cmp.Or(r.shared(c.group), defaultGroup), Owner: r.shared(c.owner),
		GPUs: gpus, Within: strings.ToLower(r.shared(c.within)), MinRuntime: r.minRuntime, Resumable: true,
		Duration: duration, Tag: r.shared(c.tag), Pos: Position{r.name, rows.Line},
	}
	if c.id != table.Absent && job.ID == "" {
		rows.Fail(c.id, errors.New("give every job an id, or leave the column out"))
	}
	if rows.Text(c.minRuntime) != "" {
		job.MinRuntime = rows.Span(c.minRuntime)
	}
	if rows.Text(c.resumable) != "" {
		job.Resumable = rows.Bool(c.resumable)
	}
	if rows.Text(c.patience) != "" {
		job.Patience = cmp.Or(rows.Span(c.patience), scheduler.Off)
	}
	r.submits.Add(c.submit)
	r.trace.Jobs = append(r.trace.Jobs, job)
}

func (r *jobReader) checked(c table.Column) string {
	text := r.rows.Text(c)
	if len(text) > maxName {
		r.rows.Fail(c, fmt.Errorf("is over the limit of %d bytes", maxName))
	}
	if c == r.col.group && strings.ContainsFunc(text, unicode.IsControl) {
		r.rows.Fail(c, errors.New("has a control character"))
	}
	return text
}

func (r *jobReader) shared(c table.Column) string {
	text := r.checked(c)
	kept, ok := r.texts[text]
	if !ok {
		kept = strings.Clone(text)
		r.texts[kept] = kept
	}
	return kept
}

// finish sets the jobs' times and ids, and puts them in order.
func (r *jobReader) finish(isSacct bool) error {
	t := &r.trace
	submits, dated := r.submits.Resolve()
	if err := r.rows.Err(); err != nil {
		return err
	}
	if len(t.Jobs) == 0 {
		return fmt.Errorf("%s: no job with GPUs follows the header on line %d", r.name, r.rows.HeaderLine)
	}
	t.Ignored = r.rows.Unused()
	var zero int64
	if dated {
		zero = slices.Min(submits)
		t.Epoch = time.UnixMicro(zero).UTC()
	}
	for i, at := range submits {
		if at-zero > timetext.Longest.Microseconds() {
			first := t.Jobs[slices.Index(submits, zero)]
			return t.Jobs[i].Pos.wrap(fmt.Errorf("submit %s is over the limit of 20 years after %s, on line %d",
				time.UnixMicro(at).UTC().Format(time.DateTime), t.Epoch.Format(time.DateTime), first.Pos.Line))
		}
		t.Jobs[i].Submit = time.Duration(at-zero) * time.Microsecond
	}

	if r.col.id == table.Absent || isSacct {
		slices.SortFunc(t.Jobs, func(a, b Job) int { return byFields(&a, &b) })
		numberJobs(t.Jobs)
	}
	slices.SortStableFunc(t.Jobs, func(a, b Job) int { return byArrival(&a, &b) })
	return checkIDs(t.Jobs)
}

// numberJobs names the jobs that have no id, and tells apart those that share
// one, as a requeued job's runs do in sacct's output.
func numberJobs(jobs []Job) {
	seen := make(map[string]int)
	for i := range jobs {
		job := &jobs[i]
		if job.ID == "" {
			job.ID = strconv.Itoa(i + 1)
		} else if seen[job.ID]++; seen[job.ID] > 1 {
			job.ID += "#" + strconv.Itoa(seen[job.ID])
		}
	}
}

// byFields puts what the scheduler cannot see last, so that it breaks only the
// ties that the scheduler could not tell apart.
func byFields(a, b *Job) int {
	if a.Submit != b.Submit {
		return cmp.Compare(a.Submit, b.Submit)
	}
	return cmp.Or(
		cmp.Compare(a.Group, b.Group), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.GPUs, b.GPUs),
		cmp.Compare(a.MinRuntime, b.MinRuntime), cmp.Compare(count(a.Resumable), count(b.Resumable)), cmp.Compare(a.Within, b.Within),
		cmp.Compare(a.Duration, b.Duration), cmp.Compare(a.Patience, b.Patience), cmp.Compare(a.Tag, b.Tag),
	)
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func checkIDs(jobs []Job) error {
	first := make(map[string]*Job, len(jobs))
	for i := range jobs {
		job := &jobs[i]
		if other := first[job.ID]; other != nil {
			err := fmt.Errorf("id %q is used twice", job.ID)
			if other.Pos.Line > 0 {
				err = fmt.Errorf("%w, here and on line %d", err, other.Pos.Line)
			}
			return job.Pos.wrap(err)
		}
		first[job.ID] = job
	}
	return nil
}
