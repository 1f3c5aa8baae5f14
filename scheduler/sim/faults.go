package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/allot-sched/allot/internal/timetext"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/scheduler/sim/internal/table"
)

const maxFaults = 1_000_000

// ReadFaults reads a CSV file with the columns start, end, node and kind, which
// is unhealthy or down. An empty end is never. Dates become offsets from epoch,
// and what lies before it is cut off. Errors call the file name.
func ReadFaults(name string, in io.Reader, epoch time.Time) ([]Fault, error) {
	rows, err := table.Open(name, in, []string{"start", "end", "node", "kind"})
	if missing, ok := errors.AsType[*table.MissingError](err); ok {
		return nil, missingColumnError{missing}
	} else if err != nil {
		return nil, err
	}
	start, end, node, kind := rows.Column("start"), rows.SparseColumn("end"), rows.Column("node"), rows.Column("kind")
	var faults []Fault
	moments := rows.Moments()
	for rows.Next() {
		fault := Fault{Node: rows.Text(node), State: scheduler.NodeState(strings.ToLower(rows.Text(kind))), Pos: Position{name, rows.Line}}
		if len(faults) == maxFaults {
			return nil, fault.Pos.wrap(fmt.Errorf("over the limit of %d faults", maxFaults))
		}
		if fault.State != scheduler.Unhealthy && fault.State != scheduler.Down {
			rows.Fail(kind, errors.New("want unhealthy or down"))
		}
		moments.Add(start)
		if rows.Text(end) == "" {
			fault.End = scheduler.Never
		} else {
			moments.Add(end)
		}
		faults = append(faults, fault)
	}
	micros, dated := moments.Resolve()
	if err := rows.Err(); err != nil {
		return nil, err
	}
	if dated && epoch.IsZero() {
		return nil, faults[0].Pos.wrap(fmt.Errorf("start is a date, but %w", timetext.ErrNoEpoch))
	}

	show := func(at int64) string { return fmt.Sprint(float64(at) / 1e6) }
	var zero int64
	if dated {
		zero, show = epoch.UnixMicro(), func(at int64) string { return time.UnixMicro(at).UTC().Format(time.DateTime) }
	}
	offset := func(at int64) time.Duration {
		return time.Duration(min(max(at-zero, 0), timetext.Longest.Microseconds())) * time.Microsecond
	}
	for i := range faults {
		f, from := &faults[i], micros[0]
		f.Start, micros = offset(from), micros[1:]
		if f.End == scheduler.Never {
			continue
		}
		if micros[0] < from {
			return nil, f.Pos.wrap(fmt.Errorf("end %s is before start %s", show(micros[0]), show(from)))
		}
		f.End, micros = offset(micros[0]), micros[1:]
	}
	return faults, nil
}

// edge is the start or the end of a fault.
type edge struct {
	at    time.Duration
	delta int // -1 for a repair
	node  int
	down  bool
}

// edgesOf puts faults in time order. A fault of no length has no effect.
func edgesOf(faults []Fault, index func(string) (int, bool)) ([]edge, error) {
	var edges []edge
	for _, f := range faults {
		node, ok := index(f.Node)
		switch {
		case !ok:
			return nil, f.Pos.wrap(fmt.Errorf("node %.80q is not in the topology", f.Node))
		case f.State != scheduler.Unhealthy && f.State != scheduler.Down:
			return nil, f.Pos.wrap(fmt.Errorf("fault of node %q is %q, want unhealthy or down", f.Node, f.State))
		case f.Start < 0 || f.End < f.Start || f.Start > timetext.Longest || f.End > timetext.Longest && f.End != scheduler.Never:
			return nil, f.Pos.wrap(fmt.Errorf("fault of node %q lasts from %v to %v, want times in order within 20 years", f.Node, f.Start, f.End))
		}
		if start, end := roundUp(f.Start), roundUp(f.End); start < end {
			down := f.State == scheduler.Down
			edges = append(edges, edge{start, +1, node, down}, edge{end, -1, node, down})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.delta, b.delta), cmp.Compare(a.node, b.node), cmp.Compare(count(b.down), count(a.down)))
	})
	return edges, nil
}
