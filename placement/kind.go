package placement

import (
	"math"
	"math/bits"
)

// kind is a worker shape: what decides how many of a role's workers a node can
// hold. Roles that differ only in their count or tiers share one.
type kind struct {
	demand
	single bool // at most one to a node

	// The least that a node must have left. A demand of nothing is met even by
	// an overcommitted node.
	minCPU, minMemory int64

	id   int
	key  string
	refs int
	spec *Role

	// The selector's verdict on each node index, remembered until a node's
	// labels or taints change.
	verdicts []verdict
	edition  uint64
}

type verdict uint8

const (
	unjudged verdict = iota
	admitted
	refused
)

func (c *Cluster) retainKind(r *Role) int {
	single := r.Count == 1 || r.OnePerNode || r.WholeNode
	c.keyBuf = c.keyBuf[:0].flag(single).demand(r).filter(r)
	if k := c.kinds.lookup(c.keyBuf); k != nil {
		k.refs++
		return k.id
	}
	floor := func(amount int64) int64 {
		if amount == 0 {
			return math.MinInt64
		}
		return amount
	}
	k := kind{demand: newDemand(r), single: single, key: string(c.keyBuf), refs: 1, spec: r}
	k.minCPU, k.minMemory = floor(k.cpu), floor(k.memory)
	id := c.kinds.add(k.key, k)
	c.kinds.items[id].id = id
	return id
}

func (c *Cluster) releaseKind(id int) {
	k := &c.kinds.items[id]
	if k.refs--; k.refs == 0 {
		c.live.dropTally(id)
		c.empty.dropTally(id)
		c.kinds.remove(k.key)
	}
}

// prepare must come before admits, after any change to the nodes.
func (k *kind) prepare(c *Cluster) {
	if k.edition != c.labelEdition || len(k.verdicts) != len(c.slots) {
		k.forgetVerdicts(c)
	}
}

func (k *kind) forgetVerdicts(c *Cluster) {
	if k.edition != c.labelEdition {
		k.verdicts, k.edition = k.verdicts[:0], c.labelEdition
	}
	k.verdicts = extend(k.verdicts, len(c.slots))
}

// admits reports whether the kind may go on the node with an index.
func (k *kind) admits(c *Cluster, i int32) bool {
	return k.verdicts[i] == admitted || k.judge(c, i)
}

func (k *kind) judge(c *Cluster, i int32) bool {
	if k.verdicts[i] == unjudged {
		k.verdicts[i] = refused
		if k.spec.admits(&c.slots[i].spec) {
			k.verdicts[i] = admitted
		}
	}
	return k.verdicts[i] == admitted
}

// mayFit is the quick part of fit. Most nodes of a busy cluster fail it.
func (k *kind) mayFit(n *node) bool {
	return n.free >= k.gpus && n.cpu >= k.minCPU && n.memory >= k.minMemory
}

// fit returns how many workers the node has the resources for.
func (k *kind) fit(n *node) int32 {
	if !k.mayFit(n) || k.whole && (n.workers > 0 || n.lent) {
		return 0
	}
	fit := int64(1)
	if !k.single {
		fit = k.copies(n)
	}
	for _, r := range k.named {
		fit = min(fit, max(n.named[r.name], 0)/r.amount)
	}
	return int32(fit)
}

// copies returns how many workers the node's GPUs, CPU and memory are enough for.
func (k *kind) copies(n *node) int64 {
	fit := int64(maxPerNode)
	if k.gpus > 0 {
		fit = int64(n.free / k.gpus)
	}
	if k.cpu > 0 && n.cpu < fit*k.cpu {
		fit = n.cpu / k.cpu
	}
	if k.memory > 0 && n.memory < fit*k.memory {
		fit = n.memory / k.memory
	}
	return fit
}

// slackClasses is the number of steps in which best fit tells nodes apart.
const slackClasses = 16

// slack grades what a worker would leave unused on a node that it fits; zero
// is the tightest. A worker without GPUs goes first where none is free, since
// its CPU and memory could strand them.
func (k *kind) slack(n *node) uint8 {
	if k.gpus > 0 {
		return k.gpuSlack(n)
	}
	class := min(bits.Len64(uint64(k.copies(n)-1)), slackClasses/2-1)
	if n.free > 0 {
		class += slackClasses / 2
	}
	return uint8(class)
}

func (k *kind) gpuSlack(n *node) uint8 { return uint8(min(n.free-k.gpus, slackClasses-1)) }
