package preempt

import (
	"math"

	"github.com/allot-sched/allot/placement"
)

// subsetSteps bounds the search for the cheapest runs on one node. It is enough
// for every subset of twelve.
const subsetSteps = 1 << 12

// subset searches one site for the cheapest runs whose eviction is enough.
type subset struct {
	items        []item // the lightest first
	chosen, best []int32
	bound        int64 // a set must weigh less than this
	steps        int
	cutShort     bool // the steps ran out at some site

	// If shape is set, enough GPUs are not proof: the cluster must confirm room.
	shape *placement.Shape
	node  placement.NodeID
}

type item struct {
	run, gpus int32
	weight    int64
}

// costBound returns a cost that no victim need exceed. For a lone worker it is
// that of the cheapest run that is enough by itself, which leaves most
// candidates unread.
func (s *Selector) costBound(r *placement.Request, candidates []Candidate) int64 {
	bound := int64(math.MaxInt64)
	if s.shape.Workers() > 1 || r.Exclusive != "" || r.SameLabel != "" || hasRoleTiers(r) {
		return bound
	}
	for i := range candidates {
		c := &candidates[i]
		if c.Cost >= bound || c.ProtectedUntil > s.plan.Start {
			continue
		}
		for _, w := range s.cluster.Workers(c.Run) {
			if w.GPUs.Len()+s.cluster.FreeGPUsOn(w.Node) >= s.shape.GPUs() && s.scope.Allows(w.Node) &&
				s.cluster.Room(s.shape, w.Node, []placement.Allocation{c.Run}) > 0 {
				bound = max(c.Cost, 0)
				break
			}
		}
	}
	return bound
}

// cheapestNode sets victims to the cheapest that make room for a lone worker.
func (s *Selector) cheapestNode() bool {
	need, best := int32(s.shape.GPUs()), int64(math.MaxInt64)
	s.subset.cutShort = false
	for i := range s.sites {
		st := &s.sites[i]
		if st.free+st.gpus < need || s.leastWeight(st, need-st.free) >= best {
			continue
		}
		if s.roomIfEmptied(s.shape, st) > 0 && s.cheapestOn(st, need-st.free, best, s.shape) {
			best, s.victims = s.subset.bound, append(s.victims[:0], s.subset.best...)
		}
	}
	return len(s.victims) > 0
}

// leastWeight is a lower bound on the weight of runs that free some GPUs of a site.
func (s *Selector) leastWeight(st *site, gpus int32) int64 {
	needed, lightest := int64(0), int64(math.MaxInt64)
	for l := st.links; l >= 0; l = s.links[l].next {
		weight := s.runs[s.links[l].run].weight
		if lightest = min(lightest, weight); st.gpus-s.links[l].gpus < gpus {
			needed += weight
		}
	}
	return max(needed, lightest)
}

// cheapestOn looks among a site's runs that are not yet evicted for a set that
// frees some GPUs and weighs less than a bound. It leaves it in subset.best.
func (s *Selector) cheapestOn(st *site, gpus int32, bound int64, confirm *placement.Shape) bool {
	b := &s.subset
	b.items, b.chosen, b.best = b.items[:0], b.chosen[:0], b.best[:0]
	b.bound, b.steps, b.shape, b.node = bound, subsetSteps, confirm, st.node
	var total int32
	for l := st.links; l >= 0; l = s.links[l].next {
		ln := &s.links[l]
		if r := &s.runs[ln.run]; !r.evicted {
			total += ln.gpus
			b.items = append(b.items, item{ln.run, ln.gpus, r.weight})
			for i := len(b.items) - 1; i > 0 && b.items[i].weight <= b.items[i-1].weight; i-- {
				b.items[i], b.items[i-1] = b.items[i-1], b.items[i]
			}
		}
	}
	s.extendSubset(b.items, gpus, total, 0)
	b.cutShort = b.cutShort || b.steps <= 0
	return len(b.best) > 0
}

// extendSubset tries each of some items, which have a total of GPUs, as the
// next member of a set that still lacks some.
func (s *Selector) extendSubset(items []item, lacking, total int32, weight int64) {
	b := &s.subset
	for i, it := range items {
		if total < lacking || weight+it.weight >= b.bound || b.steps <= 0 && b.bound < math.MaxInt64 {
			return
		}
		b.steps--
		total -= it.gpus
		b.chosen = append(b.chosen, it.run)
		if it.gpus >= lacking && s.confirmed(b.chosen) {
			b.best = append(b.best[:0], b.chosen...)
			b.bound = weight + it.weight
		} else {
			s.extendSubset(items[i+1:], lacking-it.gpus, total, weight+it.weight)
		}
		b.chosen = b.chosen[:len(b.chosen)-1]
	}
}

func (s *Selector) confirmed(runs []int32) bool {
	if s.subset.shape == nil {
		return true
	}
	s.handles = s.handles[:0]
	for _, r := range runs {
		s.handles = append(s.handles, s.runs[r].handle)
	}
	return s.cluster.Room(s.subset.shape, s.subset.node, s.handles) > 0
}
