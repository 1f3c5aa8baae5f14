package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/allot-sched/allot/fairshare"
)

// groupFacts is the stored part of a group.
type groupFacts struct {
	Budget
	Needy      bool          `json:"needy,omitzero"`
	NeedySince time.Duration `json:"needy_since,omitzero"`
	Saves      cadence       `json:"saves,omitzero"`
	// Waits is how long its jobs have lately waited, by class of size.
	Waits map[int]time.Duration `json:"waits,omitzero"`
	// ExpressPause is when its debug jobs may again evict whatever their standing.
	ExpressPause time.Duration `json:"express_pause"`
	// Reserved lists the recent gangs that this group, or one below it, started
	// by reservation.
	Reserved []reservedStart `json:"reserved,omitzero"`
}

// load is what a group and those below it hold or wait for, in units.
type load struct {
	jobs       int64
	waiting    int64 // Budgeted.
	running    int64 // Budgeted; with claims, and without runs that are stopping.
	unbudgeted int64 // Likewise.
	held       int64 // Everything that counts against a cap.
	express    int64
}

type group struct {
	marks
	groupFacts
	load
	id               fairshare.Group
	parent           *group
	children         int
	share            float64 // In force now.
	owners           map[string]*owner
	lanes            []*lane
	parked           []*lane // Held back by this group's cap.
	exposed          []*job  // Budgeted runs that may be evicted.
	listed           bool    // In the engine's list of groups that have such runs.
	ratio            float64 // Its key in that list.
	reach, reachTick uint64  // See Engine.reach.
	removed          bool
}

// add changes the load of a group and of those above it.
func (e *Engine) add(g *group, d load) {
	e.toRetier.add(g)
	e.toAssess.add(g)
	for ; g != nil; g = g.parent {
		g.jobs += d.jobs
		g.waiting += d.waiting
		g.running += d.running
		g.unbudgeted += d.unbudgeted
		g.held += d.held
		g.express += d.express
		if d.held < 0 {
			e.unpark(g)
		}
		e.publisher.group(g)
	}
}

func (l load) negated() load {
	return load{-l.jobs, -l.waiting, -l.running, -l.unbudgeted, -l.held, -l.express}
}

func (e *Engine) group(path string) (*group, error) {
	if g := e.groups[path]; g != nil {
		return g, nil
	}
	if near := e.nearestGroup(path); near != "" {
		return nil, fmt.Errorf("%w %q; the nearest is %q", ErrUnknownGroup, path, near)
	}
	return nil, fmt.Errorf("%w %q", ErrUnknownGroup, path)
}

func (e *Engine) leaf(path string) (*group, error) {
	g, err := e.group(path)
	if err == nil && g.children > 0 {
		return nil, fmt.Errorf("group %q has groups below it; jobs go to one of those, such as %q", path, e.nearestGroup(path))
	}
	return g, err
}

// groupsInOrder lists the groups by path, so that parents come before their children.
func (e *Engine) groupsInOrder() []*group {
	return slices.SortedFunc(maps.Values(e.groups), func(a, b *group) int { return cmp.Compare(a.Group, b.Group) })
}

func (e *Engine) addGroup(id fairshare.Group, facts groupFacts) *group {
	g := &group{groupFacts: facts, id: id}
	g.share, _ = g.shareAt(e.now)
	g.reparent(e.groups[parentPath(g.Group)])
	e.groups[g.Group] = g
	e.groupAt = setAt(e.groupAt, id.Index(), g)
	return g
}

func (g *group) reparent(parent *group) {
	if g.parent != nil {
		g.parent.children--
	}
	if g.parent = parent; parent != nil {
		parent.children++
	}
}

func parentPath(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

// MoveGroup renames a group or gives it another parent. It keeps its history,
// its jobs and the groups below it.
func (e *Engine) MoveGroup(from, to string) error {
	return e.commit(Record{Kind: RecordGroupMoved, Name: from, To: to})
}

func (e *Engine) applyMove(from, to string) error {
	moved, err := e.group(from)
	if err != nil {
		return err
	}
	if err := checkText("group", to); err != nil {
		return err
	}
	parent := e.groups[parentPath(to)]
	if parent != nil && parent.children == 0 && parent.jobs > 0 {
		return fmt.Errorf("group %q cannot have groups below it while it has jobs (%d)", parent.Group, parent.jobs)
	}
	if err := e.books.Move(moved.id, to); err != nil {
		return err
	}
	if moved.parent != nil {
		e.add(moved.parent, moved.negated())
	}
	if moved.reparent(parent); parent != nil {
		e.add(parent, moved.load)
	}
	groups := e.groupsInOrder()
	clear(e.groups)
	for _, g := range groups {
		g.Group = e.books.Path(g.id)
		e.groups[g.Group] = g
		e.unpark(g)
	}
	e.publisher.everything()
	e.rethink()
	return nil
}
