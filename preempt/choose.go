package preempt

import (
	"cmp"
	"math"
	"slices"

	"github.com/allot-sched/allot/placement"
)

// maxOptions is how many of the most promising sets of bins are solved in full.
const maxOptions = 8

// chooser picks the bins in which to evict.
type chooser struct {
	options []option
	picked  []int32 // the bins of all options
	prices  []int64 // for each bin, the running total of its cheapest workers
	left    []int32

	bestDoubtful bool // as greedy.doubtful, for the victims
}

// option is a set of bins that can hold the gang.
type option struct {
	bins     span // in picked
	tier     int  // of the domain that holds them all
	estimate int64
	rough    bool // estimate is only a lower bound on the real one
}

// surcharged makes a plan that reaches one tier higher win only if it is about
// a fifth cheaper.
func surcharged(weight int64, tier int) int64 { return weight + weight/4*int64(min(tier, 8)) }

// searchModel sets victims to the best that the model finds for a shape of one
// role, and reports whether they make a proved plan for the query's own shape.
func (s *Selector) searchModel(shape *placement.Shape) bool {
	r := shape.Request()
	if r.Exclusive != "" {
		return false
	}
	wantsNVLink := r.Prefer == "" || r.Prefer == placement.Accelerator || r.Prefer == placement.SubDomain
	if tree := s.cluster.Topology(); wantsNVLink && len(tree.Accelerators()) > 0 && r.Within != placement.SubDomain {
		if len(tree.SubDomains()) > 0 && s.searchBins(shape, placement.SubDomain) {
			return true
		}
		if r.Within != placement.Accelerator && s.searchBins(shape, placement.Accelerator) {
			return true
		}
	}
	return s.searchBins(shape, binTier(&r))
}

// searchBins is searchModel for the domains of one tier.
func (s *Selector) searchBins(shape *placement.Shape, tier string) bool {
	if s.modelled != shape || s.tier != tier {
		s.survey(shape, tier)
	}
	r := shape.Request()
	need := int32(shape.Workers())
	s.prices = s.prices[:0]
	fewest := 1
	found := s.listSingles(need, false) && s.solveBest(need)
	if ceiling := s.ceiling(&r); !found && ceiling > 0 && s.maxBins() > 1 {
		fewest = s.listGroups(need, ceiling)
		found = s.solveBest(need)
	}
	if !found && tier == leafTier {
		fewest = 1
		found = s.listSingles(need, true) && s.solveBest(need)
	}
	if !found || shape != s.shape {
		return false
	}
	scope := s.scope
	if tier == leafTier {
		s.scope.MaxLeaves = fewest
	}
	ok := s.prove()
	if ok && len(s.victims) > 1 && (s.bestDoubtful || fewest > 1 || tier != leafTier) {
		ok = s.shrinkAsTight(s.victims)
	}
	s.scope = scope
	return ok
}

// solveBest solves the most promising options, and sets victims to the best.
func (s *Selector) solveBest(need int32) bool {
	best := int64(math.MaxInt64)
	for tries := 0; tries < maxOptions && len(s.options) > 0; {
		o := s.nextOption()
		if o.estimate >= best {
			break
		}
		bins := s.picked[o.bins.first:o.bins.end]
		if b := &s.bins[bins[0]]; o.rough || !s.verify(b) { // only single bins are listed so
			if b.most >= need {
				s.rank(b)
				o.estimate, o.rough = s.estimate(b, need), false
				s.options = append(s.options, o)
			}
			continue
		}
		if weight := surcharged(s.solve(bins, need, o.estimate), o.tier); weight < best {
			best, s.victims, s.bestDoubtful = weight, append(s.victims[:0], s.solution...), s.doubtful
		}
		tries++
	}
	return best < math.MaxInt64
}

// nextOption removes and returns the option with the lowest estimate.
func (c *chooser) nextOption() option {
	best := 0
	for i := range c.options {
		if c.options[i].estimate < c.options[best].estimate {
			best = i
		}
	}
	o := c.options[best]
	c.options = slices.Delete(c.options, best, best+1)
	return o
}

// listSingles makes an option of each real bin, or each stand-in, that can hold
// the gang, and reports whether there is any.
func (s *Selector) listSingles(need int32, standIn bool) bool {
	s.options, s.picked = s.options[:0], s.picked[:0]
	lowest, typical := int64(math.MaxInt64), int64(0)
	for i := range s.bins {
		b := &s.bins[i]
		if b.most < need || b.standIn != standIn {
			continue
		}
		if len(s.options) == 0 {
			s.shareWeights(need, true)
		}
		s.picked = append(s.picked, int32(i))
		o := option{bins: span{int32(len(s.picked) - 1), int32(len(s.picked))}, rough: true}
		if o.estimate = s.priceRoughly(b, need, typical); o.estimate < lowest {
			s.rank(b)
			if o.estimate, o.rough = s.estimate(b, need), false; o.estimate < lowest && need > b.room {
				lowest, typical = o.estimate, o.estimate-s.estimate(b, need-1)
			}
		}
		s.options = append(s.options, o)
	}
	return len(s.options) > 0
}

// listGroups makes an option in each domain where the gang needs the fewest
// bins, and returns that number.
func (s *Selector) listGroups(need int32, ceiling int) int {
	s.options, s.picked = s.options[:0], s.picked[:0]
	s.verifyAll()
	s.shareWeights(need, false)
	for i := range s.bins {
		if b := &s.bins[i]; b.most > 0 {
			s.priceRoughly(b, need, 0)
			s.rank(b)
			b.unit = s.estimate(b, min(b.most, need)) / int64(min(b.most, need))
		}
	}
	fewest := s.maxBins()
	s.climb(0)
	for tier := 1; tier <= ceiling; tier++ {
		s.climb(tier)
		for first := int32(0); int(first) < len(s.bins); {
			g := s.group(first)
			first = g.end
			covered, n := s.reach(g, 0, need, fewest)
			if covered < need || n == 1 {
				continue
			}
			if n < fewest {
				fewest, s.options, s.picked = n, s.options[:0], s.picked[:0]
			}
			s.pickBins(g, need, n, tier)
		}
	}
	return fewest
}

// pickBins adds an option of n bins from a group. It takes the one with the
// cheapest workers, again and again, among those that leave the rest coverable.
func (s *Selector) pickBins(g span, need int32, n, tier int) {
	s.left = s.left[:0]
	for i := g.first; i < g.end; i++ {
		if s.bins[i].most > 0 {
			s.left = append(s.left, i)
		}
	}
	slices.SortFunc(s.left, func(a, b int32) int { return cmp.Or(cmp.Compare(s.bins[b].most, s.bins[a].most), cmp.Compare(a, b)) })
	o := option{bins: span{first: int32(len(s.picked))}, tier: tier}
	for ; n > 0; n-- {
		least := need
		for _, i := range s.left[:n-1] {
			least -= s.bins[i].most
		}
		best, bestUnit := 0, int64(math.MaxInt64)
		for at, i := range s.left {
			b := &s.bins[i]
			if b.most < least {
				break
			}
			unit := b.unit
			if b.most > need {
				unit = s.estimate(b, need) / int64(need)
			}
			if unit < bestUnit {
				best, bestUnit = at, unit
			}
		}
		b := &s.bins[s.left[best]]
		o.estimate += s.estimate(b, min(b.most, need))
		need -= b.most
		s.picked = append(s.picked, s.left[best])
		s.left = slices.Delete(s.left, best, best+1)
	}
	o.bins.end, o.estimate = int32(len(s.picked)), surcharged(o.estimate, tier)
	slices.Sort(s.picked[o.bins.first:])
	for _, other := range s.options {
		if slices.Equal(s.picked[other.bins.first:other.bins.end], s.picked[o.bins.first:]) {
			return
		}
	}
	s.options = append(s.options, o)
}
