package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/topology"
)

func parentOf(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

// equalBudgets gives each group that has jobs the same share of the pool.
func equalBudgets(jobs []*Job) ([]scheduler.Budget, error) {
	leaves, below := make(map[string]bool), make(map[string]float64)
	spellings := make(map[string]string)
	for _, job := range jobs {
		group := cmp.Or(job.Group, defaultGroup)
		if leaves[group] {
			continue
		}
		if slices.Contains(strings.Split(group, "/"), "") {
			return nil, job.Pos.wrap(fmt.Errorf("group %q has an empty part; want a path like vision/video", group))
		}
		// A stray spelling would get a share of its own.
		key := strings.TrimRight(strings.ToLower(norm.NFKC.String(group)), ".")
		if other, ok := spellings[key]; ok {
			return nil, job.Pos.wrap(fmt.Errorf("group %q looks like %q; spell them alike, or list both in the budgets", group, other))
		}
		spellings[key] = group
		if below[group] > 0 {
			return nil, job.Pos.wrap(fmt.Errorf("group %q has jobs, and also groups below it", group))
		}
		for path := group; path != ""; path = parentOf(path) {
			if leaves[path] {
				return nil, job.Pos.wrap(fmt.Errorf("group %q is below %q, which has jobs of its own", group, path))
			}
			below[path]++
		}
		leaves[group] = true
	}
	var budgets []scheduler.Budget
	for _, path := range slices.Sorted(maps.Keys(below)) {
		budgets = append(budgets, scheduler.Budget{Group: path, Share: below[path]})
	}
	return budgets, nil
}

// budgetTree answers questions about budgets that the engine has accepted.
type budgetTree struct {
	budgets []scheduler.Budget // Parents first.
	leaves  []string
	// byName finds a leaf by its path, or by a last part that no other has.
	byName map[string]int
}

func newBudgetTree(budgets []scheduler.Budget) *budgetTree {
	t := &budgetTree{budgets: slices.Clone(budgets), byName: make(map[string]int)}
	slices.SortFunc(t.budgets, func(a, b scheduler.Budget) int { return topology.CompareNames(a.Group, b.Group) })
	parents := make(map[string]bool)
	for _, b := range budgets {
		parents[parentOf(b.Group)] = true
	}
	short := make(map[string][]int)
	for _, b := range t.budgets {
		if !parents[b.Group] {
			name := b.Group[strings.LastIndexByte(b.Group, '/')+1:]
			t.byName[b.Group], short[name] = len(t.leaves), append(short[name], len(t.leaves))
			t.leaves = append(t.leaves, b.Group)
		}
	}
	for name, found := range short {
		if len(found) == 1 && !parents[name] {
			t.byName[name] = found[0]
		}
	}
	return t
}

func (t *budgetTree) leaf(group string) (int, bool) {
	i, ok := t.byName[cmp.Or(group, defaultGroup)]
	return i, ok
}

// claim is a group's fraction of the pool, and the GPUs that caps leave it.
type claim struct{ share, limit float64 }

// claims returns each leaf's claim at a time, and when one next changes.
func (t *budgetTree) claims(now time.Duration) (leaves []claim, next time.Duration) {
	next = scheduler.Never
	weights, sums := make([]float64, len(t.budgets)), make(map[string]float64)
	for i, b := range t.budgets {
		weights[i] = b.Share
		for _, change := range b.Changes {
			if change.At > now {
				next = min(next, change.At)
				break
			}
			weights[i] = change.Share
		}
		sums[parentOf(b.Group)] += weights[i]
	}
	all := map[string]claim{"": {1, math.MaxInt64}}
	for i, b := range t.budgets {
		var c claim
		if parent := parentOf(b.Group); weights[i] > 0 {
			part := weights[i] / sums[parent]
			c = claim{all[parent].share * part, all[parent].limit * part}
		}
		if b.Cap > 0 {
			c.limit = min(c.limit, float64(b.Cap))
		}
		all[b.Group] = c
	}
	for _, path := range t.leaves {
		leaves = append(leaves, all[path])
	}
	return leaves, next
}
