package preempt

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// maxGreedyWork bounds workers times sites for the careful greedy search. Past
// it, sites are taken in the order of their prices.
const maxGreedyWork = 1 << 12

// greedy finds cheap victims within some bins. It is a covering problem: a run
// is paid for once, and helps every site that it is on.
type greedy struct {
	moves   []move // one for each active site
	lacking int32  // room still to be made
	evicted []int32

	solution []int32
	doubtful bool // the model cannot vouch that no member of solution is spare
	finisher []int32
}

// move is the cheapest way to make room for one more worker on a site.
type move struct {
	site   int32
	gain   int32 // workers, on all active sites
	weight int64

	// A move whose runs are on no other site stays as it is until it is made.
	settled bool
}

// solve sets solution to victims that make room in some bins, and returns their
// weight. A weight near the bins' estimate is as low as it gets.
func (s *Selector) solve(bins []int32, need int32, estimate int64) int64 {
	s.moves, s.lacking, s.doubtful = s.moves[:0], need, false
	spare := -need
	for _, b := range bins {
		s.lacking -= s.bins[b].room
		spare += s.bins[b].most
		for i := s.bins[b].sites; i >= 0; i = s.sites[i].nextInBin {
			s.sites[i].active = true
			s.doubtful = s.doubtful || s.sites[i].coarse
			s.moves = append(s.moves, move{site: i})
		}
	}
	weight := s.keep(s.coverByPrice, math.MaxInt64)
	if spare > 0 && (len(bins) > 1 || weight > estimate+int64(need)) && s.entangled() && int(s.lacking)*len(s.moves) <= maxGreedyWork {
		weight = s.keep(s.coverByGain, weight)
		weight = s.keep(s.coverByFinisher, weight)
	}
	for _, v := range s.solution {
		for _, ln := range s.links[s.runs[v].first:s.runs[v].end] {
			s.doubtful = s.doubtful || !s.sites[ln.site].active
		}
	}
	for _, m := range s.moves {
		s.sites[m.site].active = false
	}
	return weight
}

// entangled reports whether the order of prices may miss the best victims:
// whether some site's price is not simply its cost.
func (s *Selector) entangled() bool {
	for _, m := range s.moves {
		st := &s.sites[m.site]
		if st.most-st.base > 1 || st.free+st.gpus > s.each {
			return true
		}
		for l := st.links; l >= 0; l = s.links[l].next {
			if r := &s.runs[s.links[l].run]; r.end-r.first > 1 {
				return true
			}
		}
	}
	return false
}

// keep runs one way to cover, drops spare victims, and keeps the rest if they
// weigh less than the best so far. It returns the new best.
func (s *Selector) keep(cover func(), best int64) int64 {
	s.evicted = s.evicted[:0]
	cover()
	slices.SortFunc(s.evicted, func(a, b int32) int { return s.lighter(b, a) })
	needed := s.evicted[:0]
	for _, v := range s.evicted {
		if s.mark(v, false); s.lacking > 0 {
			s.mark(v, true)
			needed = append(needed, v)
		}
	}
	if weight := s.weightOf(needed); weight < best && s.lacking <= 0 {
		best, s.solution = weight, append(s.solution[:0], needed...)
	}
	for _, v := range needed {
		s.mark(v, false)
	}
	return best
}

// mark evicts a run in the model, or brings it back.
func (s *Selector) mark(v int32, evicted bool) {
	r, sign := &s.runs[v], int32(-1)
	if r.evicted = evicted; evicted {
		sign = 1
	}
	for _, ln := range s.links[r.first:r.end] {
		if st := &s.sites[ln.site]; st.active {
			st.free += sign * ln.gpus
			st.staying -= sign
			room := s.roomOf(st)
			s.lacking -= room - st.room
			st.room = room
		}
	}
}

func (s *Selector) evict(runs []int32) {
	for _, v := range runs {
		s.mark(v, true)
	}
	s.evicted = append(s.evicted, runs...)
}

// step returns the cheapest further runs that add to a site's room. The result
// lasts until the next call.
func (s *Selector) step(st *site) []int32 {
	if !st.coarse && st.staying > 1 && s.cheapestOn(st, (st.room+1)*s.each-st.free, math.MaxInt64, nil) {
		return s.subset.best
	}
	all := s.subset.best[:0]
	for l := st.links; l >= 0; l = s.links[l].next {
		if v := s.links[l].run; !s.runs[v].evicted {
			all = append(all, v)
		}
	}
	s.subset.best = all
	return all
}

// coverByPrice fills sites in the order of their prices.
func (s *Selector) coverByPrice() {
	slices.SortFunc(s.moves, func(a, b move) int {
		return cmp.Or(cmp.Compare(s.sites[a.site].price, s.sites[b.site].price), cmp.Compare(a.site, b.site))
	})
	for _, m := range s.moves {
		for st := &s.sites[m.site]; s.lacking > 0 && st.room < st.most; {
			s.evict(s.step(st))
		}
	}
}

// coverByGain keeps making the move with the least weight for each worker that
// it makes room for. On the way it notes the cheapest set in which a single
// further move would have finished, which the last small steps often exceed.
func (s *Selector) coverByGain() {
	s.finisher = s.finisher[:0]
	spent, cheapestFinish := int64(0), int64(math.MaxInt64)
	for i := range s.moves {
		s.moves[i].settled = false
	}
	for s.lacking > 0 {
		var best *move
		for i := range s.moves {
			m := &s.moves[i]
			st := &s.sites[m.site]
			if st.room == st.most {
				continue
			}
			if !m.settled {
				s.appraise(m)
			}
			if m.gain >= s.lacking && spent+m.weight < cheapestFinish {
				cheapestFinish, s.finisher = spent+m.weight, append(append(s.finisher[:0], s.evicted...), s.step(st)...)
			}
			if best == nil || m.betterThan(best, s.lacking) {
				best = m
			}
		}
		spent, best.settled = spent+best.weight, false
		s.evict(s.step(&s.sites[best.site]))
	}
}

func (s *Selector) coverByFinisher() { s.evict(s.finisher) }

func (s *Selector) appraise(m *move) {
	st := &s.sites[m.site]
	runs, before := s.step(st), s.lacking
	for _, v := range runs {
		s.mark(v, true)
	}
	m.gain, m.weight, m.settled = before-s.lacking, s.weightOf(runs), true
	for _, v := range runs {
		s.mark(v, false)
	}
	for l := st.links; l >= 0; l = s.links[l].next {
		r := &s.runs[s.links[l].run]
		m.settled = m.settled && r.end-r.first == 1
	}
}

// betterThan compares weight for each worker, counting no more than are lacking.
func (m *move) betterThan(o *move, lacking int32) bool {
	hi, lo := bits.Mul64(uint64(m.weight), uint64(min(o.gain, lacking)))
	otherHi, otherLo := bits.Mul64(uint64(o.weight), uint64(min(m.gain, lacking)))
	return hi < otherHi || hi == otherHi && lo < otherLo
}
