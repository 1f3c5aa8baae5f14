package scheduler

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/allot-sched/allot/fairshare"
)

// Budgets returns the tree of groups, by path.
func (e *Engine) Budgets() []Budget {
	var budgets []Budget
	for _, g := range e.groupsInOrder() {
		budgets = append(budgets, g.Budget)
	}
	return sortedBudgets(budgets)
}

// SetBudgets replaces the tree of groups, which may come in any order. A new
// share earns from now on, and the usage of a dropped group stays with its
// parent. A group that has jobs can neither be dropped nor given children.
func (e *Engine) SetBudgets(budgets []Budget) error {
	budgets = sortedBudgets(budgets)
	if reflect.DeepEqual(budgets, e.Budgets()) {
		return nil
	}
	return e.commit(Record{Kind: RecordBudgets, Budgets: budgets})
}

// CheckBudgets returns the error that [Engine.SetBudgets] would.
func (e *Engine) CheckBudgets(budgets []Budget) error {
	// A scratch ledger is the judge of paths and shares.
	trial, err := fairshare.New(e.config.Books, e.now)
	if err != nil {
		return err
	}
	for _, b := range sortedBudgets(budgets) {
		if err := checkBudget(trial, b); err != nil {
			return err
		}
	}
	for _, g := range e.groupsInOrder() {
		if g.jobs == 0 || g.children > 0 {
			continue
		}
		if id, ok := trial.Lookup(g.Group); !ok {
			return fmt.Errorf("group %q cannot be dropped while it has jobs (%d)", g.Group, g.jobs)
		} else if !trial.IsLeaf(id) {
			return fmt.Errorf("group %q cannot have groups below it while it has jobs (%d)", g.Group, g.jobs)
		}
	}
	return nil
}

func checkBudget(trial *fairshare.Ledger, b Budget) error {
	if err := checkText("group", b.Group); err != nil {
		return err
	}
	id, err := trial.Add(b.Group, b.Share)
	if err != nil {
		return err
	}
	if b.Cap < 0 {
		return fmt.Errorf("group %q: cap %d is negative", b.Group, b.Cap)
	}
	last := time.Duration(math.MinInt64)
	for _, change := range b.Changes {
		if change.At <= last {
			return fmt.Errorf("group %q: the change of share at %v is out of order", b.Group, change.At)
		}
		if err := trial.SetShare(id, change.Share); err != nil {
			return err
		}
		last = change.At
	}
	return nil
}

// sortedBudgets returns a deep copy, by path.
func sortedBudgets(budgets []Budget) []Budget {
	sorted := slices.SortedStableFunc(slices.Values(budgets), func(a, b Budget) int { return cmp.Compare(a.Group, b.Group) })
	for i := range sorted {
		sorted[i].Changes = append([]ShareChange(nil), sorted[i].Changes...)
	}
	return sorted
}

func (e *Engine) applyBudgets(budgets []Budget) error {
	if err := e.CheckBudgets(budgets); err != nil {
		return err
	}
	kept := make(map[string]bool, len(budgets))
	for _, b := range budgets {
		kept[b.Group] = true
	}
	for _, g := range slices.Backward(e.groupsInOrder()) {
		if !kept[g.Group] {
			must(e.books.Remove(g.id))
			delete(e.groups, g.Group)
			e.groupAt[g.id.Index()], g.removed = nil, true
			g.reparent(nil)
			e.toRetier.drop(g)
			e.toAssess.drop(g)
			e.toSettle.drop(g)
		}
	}
	for _, b := range sortedBudgets(budgets) {
		g := e.groups[b.Group]
		if g == nil {
			share, _ := b.shareAt(e.now)
			id, err := e.books.Add(b.Group, share)
			must(err)
			g = e.addGroup(id, groupFacts{Budget: b, ExpressPause: e.now})
		}
		g.Budget = b
		e.unpark(g)
	}
	e.updateShares()
	return nil
}

// shareAt returns the share in force at a time, and when it next changes.
func (b Budget) shareAt(now time.Duration) (share float64, next time.Duration) {
	share = b.Share
	for _, change := range b.Changes {
		if at := change.At.Truncate(time.Millisecond); at > now {
			return share, at
		}
		share = change.Share
	}
	return share, Never
}

func (e *Engine) updateShares() {
	e.nextShares = Never
	for _, g := range e.groupsInOrder() {
		share, next := g.shareAt(e.now)
		if share != g.share {
			g.share = share
			must(e.books.SetShare(g.id, share))
		}
		e.nextShares = min(e.nextShares, next)
	}
	e.publisher.allGroups = true
	e.rethink()
}
