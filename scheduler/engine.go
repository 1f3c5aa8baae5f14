package scheduler

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
	"github.com/allot-sched/allot/topology"
)

// Engine schedules one pool. One goroutine owns it; only [Engine.View] may be
// called from others. Events take effect at the time of the last
// [Engine.Advance], and an event that returns an error has changed nothing.
type Engine struct {
	// What records build, and snapshots hold.
	now          time.Duration
	config       Config
	books        *fairshare.Ledger
	tree         *topology.Tree
	cluster      *placement.Cluster
	nodes        map[string]*node
	groups       map[string]*group
	jobs         map[string]*job
	lastPlace    uint64
	expressUntil time.Duration // Headroom is kept until then.

	// Indexes over that state.
	policy       Policy // With its defaults filled in.
	capacity     int64
	nodeAt       []*node  // By NodeID index.
	inTree       []*node  // In tree order; nil where the pool lacks the node.
	groupAt      []*group // By Group index.
	holderAt     []*job   // By Allocation index.
	forms        formTable
	timers       heap[*job, byDue]
	nextShares   time.Duration
	waiting      int
	exclusives   []*job // Holding room, with a domain to themselves.
	claims       []*job
	reservations []*reservation // By start.
	queues       queueTable
	exposed      exposure
	fences       fences

	// What Schedule has yet to look at.
	ticks         uint64
	nextTick      time.Duration
	roomier       worklist[*node]
	toInspect     worklist[*node]
	toRetier      worklist[*group]
	toAssess      worklist[*group]
	toSettle      worklist[*group]
	stirred       bool // A queue may have a new head.
	claimsStirred bool
	promisesUpset bool

	selector   *preempt.Selector
	plan       preempt.Plan
	candidates []preempt.Candidate
	leaving    []placement.Allocation
	turns      []turn

	records   []Record
	decisions []Decision
	publisher publisher
	view      atomic.Pointer[View]
}

// New returns the engine of an empty pool.
func New(config Config, now time.Duration) (*Engine, error) {
	first := Record{Version: formatVersion, At: now.Truncate(time.Millisecond), Kind: RecordCreated, Config: &config}
	e, err := Replay(first)
	if err != nil {
		return nil, err
	}
	e.records = append(e.records, first)
	return e, nil
}

// newEngine returns an engine with no nodes, groups or jobs, on the given books.
func newEngine(config Config, now time.Duration, books *fairshare.Ledger) (*Engine, error) {
	if err := cmp.Or(config.validate(), checkTime(now)); err != nil {
		return nil, err
	}
	cluster, err := placement.New(nil, nil)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		now: now, config: config, policy: config.resolved(), books: books,
		tree: new(topology.Tree), cluster: cluster, selector: preempt.New(cluster),
		nodes: map[string]*node{}, groups: map[string]*group{}, jobs: map[string]*job{},
		expressUntil: now, nextShares: Never, nextTick: now,
	}
	e.forms.byShape = map[*placement.Shape]*form{}
	e.queues.byKey = map[queueKey]*queue{}
	e.queues.groups = books.NewLine()
	e.roomier.mark, e.toInspect.mark = markRoom, markInspect
	e.toRetier.mark, e.toAssess.mark, e.toSettle.mark = markRetier, markNeed, markOwn
	e.view.Store(emptyView(now))
	return e, nil
}

// Now returns the engine's time.
func (e *Engine) Now() time.Duration { return e.now }

// Config returns the pool's settings, as they were given.
func (e *Engine) Config() Config { return e.config }

// Topology returns the pool's tree, which is empty until one is set.
func (e *Engine) Topology() *topology.Tree { return e.tree }

// Records returns what has happened since the last call. Store the records
// before acknowledging an event or acting on a decision. They pile up until
// they are taken, and the next event reuses the slice.
func (e *Engine) Records() []Record {
	records := e.records
	e.records = e.records[:0]
	return records
}

const (
	// longestHistory is how long before now an adopted job may have begun.
	longestHistory = 100 * longestSetting
	// The clock stays where any setting or history can be added to it or taken off.
	latestTime   = Never - 4*longestSetting
	earliestTime = longestHistory - latestTime
)

func checkTime(now time.Duration) error {
	if now < earliestTime || now > latestTime {
		return fmt.Errorf("time %v is too far from the epoch", now)
	}
	return nil
}

// Advance moves time forward, in whole milliseconds.
func (e *Engine) Advance(now time.Duration) error {
	now = now.Truncate(time.Millisecond)
	switch {
	case now == e.now:
		return nil
	case now < e.now:
		return fmt.Errorf("time goes back from %v to %v", e.now, now)
	}
	if err := checkTime(now); err != nil {
		return err
	}
	for e.nextShares <= now {
		e.now = e.nextShares
		e.books.Advance(e.now)
		e.updateShares()
	}
	e.now = now
	e.books.Advance(now)
	e.fireTimers()
	return nil
}

// SetPolicy changes the settings. Jobs that were accepted stay accepted.
func (e *Engine) SetPolicy(policy Policy) error {
	if policy == e.config.Policy {
		return nil
	}
	return e.commit(Record{Kind: RecordPolicy, Config: &Config{Policy: policy}})
}

func (e *Engine) applyPolicy(policy Policy) error {
	if err := policy.Validate(); err != nil {
		return err
	}
	e.config.Policy = policy
	e.policy = e.config.resolved()
	for _, j := range e.jobsInOrder() {
		if j.state == waiting {
			e.refile(j)
		}
	}
	e.nodesChanged()
	return nil
}

// window is how far back usage counts.
func (e *Engine) window() time.Duration {
	return e.books.Config().Window
}

// mostUnits is the most that the books can count at once.
func (e *Engine) mostUnits() int64 {
	return min(1<<61/max(e.window(), longestProtection).Milliseconds(), 1<<40)
}

// rethink makes the next Schedule reconsider everything, as it does at a tick.
func (e *Engine) rethink() { e.nextTick = min(e.nextTick, e.now) }

// must stops at a broken invariant of the engine's own.
func must(err error) {
	if err != nil {
		panic("scheduler: broken invariant: " + err.Error())
	}
}
