package server

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/state"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/topology"
)

// pool returns the named pool, or the default one.
func (v *view) pool(name string) (*state.PoolView, error) {
	if name == "" || name == api.DefaultPool {
		name = v.Cluster.DefaultPool
	}
	if p := v.Pool(name); p != nil {
		return p, nil
	}
	var names []string
	for _, p := range v.Pools {
		names = append(names, p.Name)
	}
	return nil, api.Errorf(api.CodeNotFound, "there is no pool %.70q, only %s", name, strings.Join(names, ", "))
}

func (c *call) pool() (*state.PoolView, error) { return c.view.pool(c.r.PathValue("pool")) }

// poolFilter returns the name of the pool that a query keeps to, or "" for all.
func (c *call) poolFilter(p *params) string {
	if p.Get("pool") == "" {
		return ""
	}
	pool, err := c.view.pool(p.Get("pool"))
	if err != nil {
		p.err = cmp.Or(p.err, err)
		return ""
	}
	return pool.Name
}

func windowOf(c scheduler.Config) api.Duration {
	const halfLives = 10
	return api.Duration(cmp.Or(c.Books.Window, halfLives*c.Books.HalfLife, 7*24*time.Hour))
}

func describePool(v *state.View, p *state.PoolView) api.Pool {
	pool := api.Pool{
		Name: p.Name, Default: p.Name == v.Cluster.DefaultPool, Resource: p.Config.Resource, Window: windowOf(p.Config),
		Capacity: float64(p.Capacity()) / perUnit(p.Config), Running: p.Running, Waiting: p.Waiting,
	}
	for n := range v.Nodes.All() {
		if inPool(n, p.Name) {
			pool.Nodes++
		}
	}
	for g := range p.Groups() {
		if !strings.Contains(g.Group, "/") {
			pool.Used += float64(g.Running+g.Unbudgeted) / perUnit(p.Config)
		}
	}
	return pool
}

func listPools(c *call) (page api.Page[api.Pool], err error) {
	for i := range c.view.Pools {
		page.Items = append(page.Items, describePool(c.view.View, &c.view.Pools[i]))
	}
	return page, nil
}

func getTopology(c *call) (api.Topology, error) {
	p, err := c.pool()
	if err != nil {
		return api.Topology{}, err
	}
	return api.Topology{Nodes: append([]topology.Node{}, p.Topology().Nodes()...)}, nil
}

func describeBudget(f *state.Facts, config scheduler.Config, b scheduler.Budget) api.Budget {
	out := api.Budget{Group: b.Group, Share: b.Share, Cap: float64(b.Cap) / perUnit(config)}
	for _, change := range b.Changes {
		out.Changes = append(out.Changes, api.ShareChange{At: f.Epoch().Add(change.At), Share: change.Share})
	}
	return out
}

// groupsOf returns a pool's groups, each directly before its subtree.
func groupsOf(v *state.View, p *state.PoolView) []api.Group {
	groups, unit := []api.Group{}, perUnit(p.Config)
	for g := range p.Groups() {
		groups = append(groups, api.Group{
			Budget: describeBudget(&v.Facts, p.Config, g.Budget), Leaf: g.Leaf, Fraction: g.Standing.Share, Ratio: g.Standing.Ratio, Starved: g.Starved,
			EntitledHours: hours(p.Config, g.Standing.Entitlement), UsedHours: hours(p.Config, g.Standing.Usage), OwedHours: hours(p.Config, g.Standing.Deficit),
			Running: float64(g.Running) / unit, Waiting: float64(g.Waiting) / unit, Unbudgeted: float64(g.Unbudgeted) / unit,
		})
	}
	slices.SortFunc(groups, func(a, b api.Group) int { return comparePaths(a.Group, b.Group) })
	return groups
}

func comparePaths(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}

func getBudgets(c *call) (api.Budgets, error) {
	p, err := c.pool()
	if err != nil {
		return api.Budgets{}, err
	}
	return api.Budgets{Pool: p.Name, Resource: p.Config.Resource, Window: windowOf(p.Config), Groups: groupsOf(c.view.View, p)}, nil
}

func applyBudgets(c *call) (diff api.BudgetDiff, err error) {
	p, err := c.pool()
	if err != nil {
		return diff, err
	}
	plan, err := decode[api.BudgetPlan](c)
	if err != nil {
		return diff, err
	}
	err = c.change(func(st *state.State) error {
		budgets, err := planned(st, p.Name, plan)
		if err != nil {
			return err
		}
		diff.Changes = budgetChanges(st, p.Name, budgets)
		for _, change := range diff.Changes {
			if !c.manages(change.Group) {
				return forbidden("the plan changes group %q, and %s manages only the groups below %s",
					change.Group, c.token.User, strings.Join(c.token.Groups, ", "))
			}
		}
		if plan.DryRun {
			return st.Engine(p.Name).CheckBudgets(budgets)
		}
		return c.setBudgets(p.Name, budgets, c.token.User)
	})
	return diff, err
}

// planned returns the whole tree that a plan asks for.
func planned(st *state.State, pool string, plan api.BudgetPlan) (budgets []scheduler.Budget, err error) {
	e := st.Engine(pool)
	covered := func(group string) bool { return plan.Under == "" || strings.HasPrefix(group, plan.Under+"/") }
	if _, ok := e.Group(plan.Under); !ok && plan.Under != "" {
		return nil, fmt.Errorf("there is no group %.100q", plan.Under)
	}
	for _, b := range e.Budgets() {
		if !covered(b.Group) {
			budgets = append(budgets, b)
		}
	}
	for _, b := range plan.Budgets {
		if !covered(b.Group) {
			continue
		}
		limit := b.Cap * perUnit(e.Config())
		if limit < 0 || limit > 1<<50 || math.Abs(limit-math.Round(limit)) > 1e-6 {
			return nil, fmt.Errorf("group %.100q cannot have a cap of %g", b.Group, b.Cap)
		}
		budget := scheduler.Budget{Group: b.Group, Share: b.Share, Cap: int64(math.Round(limit))}
		for _, change := range b.Changes {
			budget.Changes = append(budget.Changes, scheduler.ShareChange{At: change.At.Sub(st.Epoch()), Share: change.Share})
		}
		budgets = append(budgets, budget)
	}
	if len(budgets) == 0 {
		return nil, fmt.Errorf("the plan has no groups")
	}
	return budgets, nil
}

func budgetChanges(st *state.State, pool string, after []scheduler.Budget) []api.BudgetChange {
	e := st.Engine(pool)
	describe := func(b scheduler.Budget) *api.Budget { return new(describeBudget(&st.Facts, e.Config(), b)) }
	left := map[string]scheduler.Budget{}
	for _, b := range e.Budgets() {
		left[b.Group] = b
	}
	changes := []api.BudgetChange{}
	for _, b := range after {
		if old, ok := left[b.Group]; !ok {
			changes = append(changes, api.BudgetChange{Group: b.Group, After: describe(b)})
		} else if old.Share != b.Share || old.Cap != b.Cap || !slices.Equal(old.Changes, b.Changes) {
			changes = append(changes, api.BudgetChange{Group: b.Group, Before: describe(old), After: describe(b)})
		}
		delete(left, b.Group)
	}
	for _, old := range left {
		changes = append(changes, api.BudgetChange{Group: old.Group, Before: describe(old)})
	}
	slices.SortStableFunc(changes, func(a, b api.BudgetChange) int { return comparePaths(a.Group, b.Group) })
	return changes
}

// setBudgets replaces a pool's budgets, and audits each group that changes.
func (l *leader) setBudgets(pool string, budgets []scheduler.Budget, actor string) error {
	changes := budgetChanges(l.st, pool, budgets)
	if len(changes) == 0 {
		return nil
	}
	if err := l.st.Tell(pool, func(e *scheduler.Engine) error { return e.SetBudgets(budgets) }); err != nil {
		return err
	}
	for _, change := range changes {
		l.st.Record(actor, "budget", "group "+change.Group,
			clip(fmt.Sprintf("in pool %s: %s -> %s", pool, budgetText(change.Before), budgetText(change.After))))
	}
	return nil
}

func budgetText(b *api.Budget) string {
	if b == nil {
		return "none"
	}
	text := fmt.Sprint("share ", b.Share)
	for _, change := range b.Changes {
		text += fmt.Sprintf(", %g from %s", change.Share, change.At.Format(time.RFC3339))
	}
	if b.Cap > 0 {
		text += fmt.Sprint(", cap ", b.Cap)
	}
	return text
}

func moveGroup(c *call) error {
	p, err := c.pool()
	if err != nil {
		return err
	}
	move, err := decode[api.GroupMove](c)
	if err != nil {
		return err
	} else if !c.manages(move.From) || !c.manages(move.To) {
		return forbidden("%s manages only the groups below %s", c.token.User, strings.Join(c.token.Groups, ", "))
	}
	return c.change(func(st *state.State) error {
		err := st.Tell(p.Name, func(e *scheduler.Engine) error { return e.MoveGroup(move.From, move.To) })
		if err == nil {
			st.Record(c.token.User, "move", "group "+move.From, fmt.Sprintf("in pool %s: to %s", p.Name, move.To))
		}
		return err
	})
}
