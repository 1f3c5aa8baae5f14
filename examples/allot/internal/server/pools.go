package server

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/allot-sched/allot/internal/budgetfile"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/topology"
)

const (
	resourceGPU = "gpu"
	resourceCPU = "cpu"
)

// perUnit returns how many of the engine's units make a GPU or a core.
func perUnit(c scheduler.Config) float64 {
	if c.Resource == resourceCPU {
		return 1000
	}
	return 1
}

// hours turns the books' unit-milliseconds into GPU-hours or core-hours.
func hours(c scheduler.Config, amount int64) float64 {
	return float64(amount) / perUnit(c) / float64(time.Hour.Milliseconds())
}

// configure makes the pools match the files. A pool that they do not list, or
// whose budgets are refused, stays as it is.
func (l *leader) configure(f *files, actor string) error {
	pools := f.pools
	if len(pools) == 0 && len(l.st.Pools()) == 0 {
		pools = []poolFiles{{PoolConfig: PoolConfig{Name: DefaultName, Resource: resourceGPU}}}
	}
	var errs []error
	for i := range pools {
		p := &pools[i]
		err := l.configurePool(p, actor)
		if err == nil {
			l.wiring[p.Name] = cmp.Or(p.tree, new(topology.Tree))
			err = l.rewire(p.Name)
			if cluster := l.st.Cluster; i == 0 && cluster.DefaultPool != p.Name {
				cluster.DefaultPool = p.Name
				l.st.SetCluster(cluster)
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("pool %q: %w", p.Name, err))
		}
	}
	return errors.Join(errs...)
}

// configurePool applies the budgets file only when its contents have changed, so
// that a restart does not undo what managers have done since.
func (l *leader) configurePool(p *poolFiles, actor string) error {
	file, digest := budgetfile.File{Budgets: []scheduler.Budget{{Group: DefaultName, Share: 1}}}, ""
	if p.Budgets != "" {
		var err error
		if file, err = budgetfile.Parse(p.Budgets, p.budgets, l.st.Epoch()); err != nil {
			return err
		}
		digest = fmt.Sprintf("%x", sha256.Sum256(p.budgets))
		if p.Resource == resourceCPU {
			countInCores(&file)
		}
	}
	e := l.st.Engine(p.Name)
	switch {
	case e == nil:
		if err := l.st.AddPool(p.Name, scheduler.Config{Resource: p.Resource, Books: file.Books, Policy: file.Policy}); err != nil {
			return err
		}
		l.st.Record(actor, "create", "pool "+p.Name, "counts "+p.Resource)
		e = l.st.Engine(p.Name)
	case e.Config().Resource != p.Resource:
		return fmt.Errorf("it counts %s, and that cannot change", e.Config().Resource)
	case digest == "" || digest == l.st.Cluster.BudgetFiles[p.Name]:
		return nil
	case e.Config().Books != file.Books:
		return fmt.Errorf("%s: the window, step and half-life of a pool cannot change", p.Budgets)
	}
	if err := errors.Join(file.Policy.Validate(), e.CheckBudgets(file.Budgets)); err != nil {
		return fmt.Errorf("%s: %w", p.Budgets, err)
	}
	if e.Config().Policy != file.Policy {
		l.st.Record(actor, "policy", "pool "+p.Name, string(encode(file.Policy)))
	}
	cluster := l.st.Cluster
	cluster.BudgetFiles = map[string]string{}
	maps.Copy(cluster.BudgetFiles, l.st.Cluster.BudgetFiles)
	cluster.BudgetFiles[p.Name] = digest
	l.st.SetCluster(cluster)
	return errors.Join(
		l.st.Tell(p.Name, func(e *scheduler.Engine) error { return e.SetPolicy(file.Policy) }),
		l.setBudgets(p.Name, file.Budgets, actor))
}

// countInCores turns a file's sizes into the engine's thousandths of a core.
func countInCores(f *budgetfile.File) {
	sizes := []*int64{&f.Policy.ExpressSize, &f.Policy.ExpressCap}
	for i := range f.Budgets {
		sizes = append(sizes, &f.Budgets[i].Cap)
	}
	for _, size := range sizes {
		if *size > 0 {
			*size = min(*size, 1<<40) * 1000
		}
	}
}

// rewire gives a pool's engine the topology file's tree, with what the nodes
// themselves have reported. What the file says stands.
func (l *leader) rewire(pool string) error {
	base := cmp.Or(l.wiring[pool], l.st.Engine(pool).Topology())
	nodes := slices.Clone(base.Nodes())
	for n := range l.st.Nodes.All() {
		if !inPool(n, pool) || (n.Machine.Accelerator == "" && n.Machine.Inside == nil) {
			continue
		}
		i, known := base.Index(n.Name)
		if !known {
			i, nodes = len(nodes), append(nodes, topology.Node{Name: n.Name})
		}
		nodes[i].Accelerator = cmp.Or(nodes[i].Accelerator, n.Machine.Accelerator)
		nodes[i].Inside = cmp.Or(nodes[i].Inside, n.Machine.Inside)
	}
	tree := new(topology.Tree)
	if len(nodes) > 0 {
		var err error
		if tree, err = topology.Build(nodes); err != nil {
			return err
		}
	}
	before := l.st.Engine(pool).Topology()
	err := l.st.Tell(pool, func(e *scheduler.Engine) error { return e.SetTopology(tree) })
	if l.st.Engine(pool).Topology() != before {
		l.st.Record(serverActor, "topology", "pool "+pool, fmt.Sprintf("%d nodes in %d tiers", tree.Len(), tree.Tiers()))
	}
	return err
}
