// Package clustertest makes clusters for the tests and benchmarks of placement
// and preempt, and holds the slow, obvious reference that they are checked against.
package clustertest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

// Reference is a cluster as plain lists. It keeps no counters: every question
// is answered from the start, by name.
type Reference struct {
	Tree  *topology.Tree
	Nodes []Node
	Runs  []Run
}

// Node is a node and its condition.
type Node struct {
	placement.Node
	Closed        bool
	Bad, HeldGPUs placement.GPUSet
	Held          placement.Resources
}

// Run is a gang that has been placed.
type Run struct {
	Handle  placement.Allocation
	Request placement.Request
	Ranks   []placement.Rank
}

// Scope is a placement.Scope by name.
type Scope struct {
	Barred    map[string]bool
	MaxLeaves int
}

// Without returns the reference with some runs gone.
func (r Reference) Without(runs ...placement.Allocation) Reference {
	r.Runs = slices.DeleteFunc(slices.Clone(r.Runs), func(run Run) bool { return slices.Contains(runs, run.Handle) })
	return r
}

// Domain identifies a node's domain at a tier, or is -1.
func (r Reference) Domain(node, tier string) int {
	i, ok := r.Tree.Index(node)
	switch {
	case !ok:
		return -1
	case tier == placement.Accelerator:
		return r.Tree.AcceleratorOf(i)
	case tier == placement.SubDomain:
		return r.Tree.SubDomainOf(i)
	}
	if t, _ := topology.ParseTier(tier); t < r.Tree.Tiers() {
		return r.Tree.DomainOf(i, t)
	}
	return -1
}

// Leaves counts the lowest switches of some ranks' nodes; having none counts as one.
func (r Reference) Leaves(ranks []placement.Rank) int {
	if r.Tree.Tiers() == 0 {
		return 0
	}
	leaves := map[[2]int]bool{}
	for _, rank := range ranks {
		t := 0
		for t < r.Tree.Tiers() && r.Domain(rank.Node, topology.TierName(t)) < 0 {
			t++
		}
		leaves[[2]int{t, r.Domain(rank.Node, topology.TierName(t))}] = true
	}
	return len(leaves)
}

func (r Reference) node(name string) Node {
	return r.Nodes[slices.IndexFunc(r.Nodes, func(n Node) bool { return n.Name == name })]
}

// rolesOn returns the role of each worker that some runs have on a node.
func rolesOn(node string, runs ...Run) (roles []placement.Role, gpus placement.GPUSet) {
	for _, run := range runs {
		for _, rank := range run.Ranks {
			if rank.Node == node {
				roles, gpus = append(roles, run.Request.Roles[rank.Role]), gpus|rank.GPUs
			}
		}
	}
	return roles, gpus
}

// usable returns the GPUs of a node that nobody has.
func (r Reference) usable(n Node) placement.GPUSet {
	_, taken := rolesOn(n.Name, r.Runs...)
	return (1<<n.Capacity.GPUs - 1) &^ taken &^ n.Bad &^ n.HeldGPUs
}

// Free returns what is left on a node; amounts may be negative.
func (r Reference) Free(n Node) placement.Resources {
	free := n.Capacity
	free.Named = map[string]int64{}
	maps.Copy(free.Named, n.Capacity.Named)
	subtract(&free, n.Held)
	roles, _ := rolesOn(n.Name, r.Runs...)
	for _, role := range roles {
		subtract(&free, role.Each)
	}
	free.GPUs = max(r.usable(n).Len()-max(n.Held.GPUs-n.HeldGPUs.Len(), 0), 0)
	return free
}

// subtract takes an amount away, and reports whether there was enough.
func subtract(from *placement.Resources, amount placement.Resources) bool {
	from.GPUs -= amount.GPUs
	from.MilliCPU -= amount.MilliCPU
	from.Memory -= amount.Memory
	ok := from.GPUs >= 0 && (amount.MilliCPU == 0 || from.MilliCPU >= 0) && (amount.Memory == 0 || from.Memory >= 0)
	for name, n := range amount.Named {
		from.Named[name] -= n
		ok = ok && (n == 0 || from.Named[name] >= 0)
	}
	return ok
}

// Accepts reports whether a node takes any new work.
func (r Reference) Accepts(n Node) bool {
	for _, run := range r.Runs {
		for _, rank := range run.Ranks {
			if rank.Node == n.Name && run.Request.Roles[rank.Role].WholeNode || r.together(run.Request.Exclusive, rank.Node, n.Name) {
				return false
			}
		}
	}
	return !n.Closed
}

func (r Reference) together(tier, a, b string) bool {
	return tier != "" && r.Domain(a, tier) >= 0 && r.Domain(a, tier) == r.Domain(b, tier)
}

func (r Reference) busy(n Node) bool {
	roles, _ := rolesOn(n.Name, r.Runs...)
	return len(roles) > 0 || n.Held.GPUs > 0 || n.HeldGPUs != 0
}

// checkNode says why a node cannot take the workers that a new run has on it.
func (r Reference) checkNode(n Node, run Run) error {
	if !r.Accepts(n) {
		return fmt.Errorf("%s takes no work", n.Name)
	}
	free, apart := r.Free(n), 0
	roles, _ := rolesOn(n.Name, run)
	for _, role := range roles {
		if role.OnePerNode {
			apart++
		}
		tainted := len(n.Taints) > 0 && len(role.Tolerations) == 0 // RandomRequest tolerates all or nothing
		switch {
		case !subtract(&free, role.Each):
			return fmt.Errorf("%s is too full", n.Name)
		case apart > 1 || role.WholeNode && (len(roles) > 1 || r.busy(n)):
			return fmt.Errorf("%s is shared", n.Name)
		case tainted || !role.Selector.Matches(n.Labels) || slices.Contains(role.Avoid, n.Name):
			return fmt.Errorf("%s is not selected", n.Name)
		}
	}
	if tier := run.Request.Exclusive; tier != "" {
		for _, other := range r.Nodes {
			other.Closed = false
			if r.Domain(n.Name, tier) < 0 || r.together(tier, n.Name, other.Name) && (r.busy(other) || !r.Accepts(other)) {
				return fmt.Errorf("the %s domain of %s is not idle", tier, n.Name)
			}
		}
	}
	return nil
}

// checkLast says why the last of some ranks cannot join the others.
func (r Reference) checkLast(request placement.Request, scope Scope, ranks []placement.Rank) error {
	last := ranks[len(ranks)-1]
	n, role := r.node(last.Node), request.Roles[last.Role]
	first := slices.IndexFunc(ranks, func(rank placement.Rank) bool { return rank.Role == last.Role })
	if role.Segment > 0 {
		first += (len(ranks) - 1 - first) / role.Segment * role.Segment
		if role.Within == "" {
			role.Within = placement.Accelerator
		}
	}
	top := topology.TierName(max(r.Tree.Tiers()-1, 0))
	otherRoot := func(rank placement.Rank) bool {
		return r.Domain(rank.Node, top) >= 0 && r.Domain(n.Name, top) >= 0 && !r.together(top, rank.Node, n.Name)
	}
	value, labelled := n.Labels[request.SameLabel]
	switch {
	case scope.Barred[n.Name]:
		return fmt.Errorf("%s is out of scope", n.Name)
	case request.Within != "" && !r.together(request.Within, ranks[0].Node, n.Name):
		return fmt.Errorf("%s is outside the gang's domain", n.Name)
	case role.Within != "" && !r.together(role.Within, ranks[first].Node, n.Name):
		return fmt.Errorf("%s is outside its segment's domain", n.Name)
	case request.SameLabel != "" && (!labelled || value != r.node(ranks[0].Node).Labels[request.SameLabel]):
		return fmt.Errorf("%s has another label", n.Name)
	case slices.ContainsFunc(ranks, otherRoot):
		return fmt.Errorf("%s is under another root", n.Name)
	case scope.MaxLeaves > 0 && r.Leaves(ranks) > scope.MaxLeaves:
		return fmt.Errorf("%s is a leaf too many", n.Name)
	}
	return r.checkNode(n, Run{Request: request, Ranks: ranks})
}

// rolesByRank lists the role of each rank.
func rolesByRank(request placement.Request) (roles []int) {
	for i, role := range request.Roles {
		roles = append(roles, slices.Repeat([]int{i}, role.Count)...)
	}
	return roles
}

// Check says what is wrong with a placement, if anything.
func (r Reference) Check(request placement.Request, scope Scope, ranks []placement.Rank) error {
	roles := rolesByRank(request)
	if len(ranks) != len(roles) {
		return fmt.Errorf("%d ranks, want %d", len(ranks), len(roles))
	}
	for i, rank := range ranks {
		_, earlier := rolesOn(rank.Node, Run{Request: request, Ranks: ranks[:i]})
		if rank.Role != roles[i] {
			return fmt.Errorf("rank %d has role %d, want %d", i, rank.Role, roles[i])
		}
		if rank.GPUs.Len() != request.Roles[rank.Role].Each.GPUs || rank.GPUs&^(r.usable(r.node(rank.Node))&^earlier) != 0 {
			return fmt.Errorf("rank %d cannot have GPUs %v of %s", i, rank.GPUs, rank.Node)
		}
		if err := r.checkLast(request, scope, ranks[:i+1]); err != nil {
			return fmt.Errorf("rank %d: %w", i, err)
		}
	}
	return nil
}

// Fits tries every node for every rank. pins, which may be short, names the
// node that each rank must have, or is empty where any will do.
func (r Reference) Fits(request placement.Request, scope Scope, pins ...string) bool {
	roles := rolesByRank(request)
	var try func(ranks []placement.Rank, previous int) bool
	try = func(ranks []placement.Rank, previous int) bool {
		i := len(ranks)
		if i == len(roles) {
			return true
		}
		// Without pins the order of a role's ranks matters only to segments.
		if i == 0 || roles[i] != roles[i-1] || request.Roles[roles[i]].Segment > 0 || len(pins) > 0 {
			previous = 0
		}
		for at := previous; at < len(r.Nodes); at++ {
			name := r.Nodes[at].Name
			if i < len(pins) && pins[i] != "" && pins[i] != name {
				continue
			}
			if next := append(ranks, placement.Rank{Node: name, Role: roles[i]}); r.checkLast(request, scope, next) == nil && try(next, at) {
				return true
			}
		}
		return false
	}
	return try(nil, 0)
}
