package scheduler

import (
	"fmt"
	"maps"
	"time"
)

// ownerPeriods is how many parts of the window an owner's usage is kept in.
const ownerPeriods = 7

// ownerFacts is the stored part of an owner: usage in unit-milliseconds, in
// the period Last and those before it.
type ownerFacts struct {
	Name string              `json:"name"`
	Last int64               `json:"last"`
	Used [ownerPeriods]int64 `json:"used"`
}

// owner keeps the rough books by which the members of one group take turns.
type owner struct {
	ownerFacts
	jobs, waiting int
	// Runs past their protection have used units*now - since, which stays right
	// even where the products wrap around.
	units, since int64
}

func (e *Engine) period(at time.Duration) int64 {
	length := max(e.window()/ownerPeriods, 1)
	return int64(floor(at, length) / length)
}

// floor rounds a time down to a multiple of step, also before the epoch.
func floor(at, step time.Duration) time.Duration {
	return at - ((at%step)+step)%step
}

func (e *Engine) owner(g *group, name string) *owner {
	o := g.owners[name]
	if o == nil {
		// Sweeping at each power of two keeps the cost constant per owner.
		if n := len(g.owners); n&(n-1) == 0 {
			maps.DeleteFunc(g.owners, func(_ string, o *owner) bool { return o.jobs == 0 && e.recent(o).idle() })
		}
		if g.owners == nil {
			g.owners = map[string]*owner{}
		}
		o = &owner{ownerFacts: ownerFacts{Name: name, Last: e.period(e.now)}}
		g.owners[name] = o
	}
	return o
}

// recent drops what has left the window from an owner's books, and returns them.
func (e *Engine) recent(o *owner) *ownerFacts {
	if passed := e.period(e.now) - o.Last; passed > 0 {
		shift := min(passed, ownerPeriods)
		copy(o.Used[shift:], o.Used[:])
		clear(o.Used[:shift])
		o.Last += passed
	}
	return &o.ownerFacts
}

func (o *ownerFacts) idle() bool { return o.Used == [ownerPeriods]int64{} }

// chargeOwner books a span of time, which may be negative, at a time in the past.
func (e *Engine) chargeOwner(o *owner, units int64, span, at time.Duration) {
	if age := e.recent(o).Last - e.period(at); age >= 0 && age < ownerPeriods {
		o.Used[age] += units * span.Milliseconds()
	}
}

func (e *Engine) ownerUsage(o *owner) int64 {
	usage := o.units*e.now.Milliseconds() - o.since
	for _, used := range e.recent(o).Used {
		usage += used
	}
	return usage
}

// AddUsage charges a group for a run that ended before the engine knew of it.
// To load last week, create the engine a week ago, give it the nodes and
// budgets, advance to now, and add the week's runs.
func (e *Engine) AddUsage(usage Usage) error {
	return e.commit(Record{Kind: RecordUsage, Name: usage.Group, Usage: &usage})
}

func (e *Engine) applyUsage(u Usage) error {
	g, err := e.group(u.Group)
	if err != nil {
		return err
	}
	if err := checkText("owner", u.Owner); err != nil {
		return err
	}
	if u.Units < 0 || u.To < u.From || u.To.Truncate(time.Millisecond) > e.now {
		return fmt.Errorf("usage of %d from %v to %v is negative, or ends after now (%v)", u.Units, u.From, u.To, e.now)
	}
	receipt, err := e.books.Start(g.id, u.Units, u.From, 0)
	if err != nil {
		return err
	}
	must(e.books.Settle(receipt, u.To))
	e.chargeOwner(e.owner(g, u.Owner), u.Units, u.To-u.From, u.To)
	e.rethink()
	return nil
}
