package placement

import (
	"math"
	"slices"
)

// packing is the problem that can be solved exactly: identical workers, in the
// network's tree.
type packing struct {
	tally      *tally
	role, need int32
	mask       bitset
	within     span // holds every position that the mask allows
	ceiling    int  // one domain of this tier must hold them all
	maxLeaves  int

	// In an uneven gang, largeNeed of the workers have another role, which fits
	// on only some of the nodes.
	large                *tally
	largeRole, largeNeed int32
}

// packer holds the buffers of pack.
type packer struct {
	parents, children, best []piece
	table                   coverTable
}

// pack appends the picks for a job, in the fewest domains and then the tightest.
func (s *search) pack(job *packing) bool {
	if job.need == 1 {
		return s.packOne(job)
	}
	if leaf := s.tightestLeaf(job); leaf >= 0 {
		s.packer.best = append(s.packer.best[:0], newPiece(leaf, job.need))
	} else if !s.chooseLeaves(job) {
		return false
	}
	if job.large != nil {
		s.fillUneven(job, s.packer.best)
		return true
	}
	left := job.need
	for _, leaf := range s.packer.best {
		left -= s.fill(job, leaf.domain(), min(left, leaf.room()))
	}
	return true
}

// crowding rates a leaf for a tie: lower if its parent has less room.
func (s *search) crowding(t *tally, leaf int32) int32 {
	if parent := s.l.domains[leaf].parent; parent >= 0 {
		return t.room[parent]
	}
	return 0
}

// packOne places a lone worker on the tightest node, and among those in the
// leaf with the least room, which keeps it out of whole nodes and whole leaves.
func (s *search) packOne(job *packing) bool {
	t := job.tally
	for class, size := range &t.classSizes {
		if size == 0 {
			continue
		}
		best, bestRating := int32(-1), int64(math.MaxInt64)
		for w, end := job.within.words(); w < end; w++ {
			for word := t.classes[class][w] & job.mask.allowed(w); word != 0; {
				pos := lowest(w, word)
				leaf := s.l.domainOf(pos, 0)
				if rating := int64(t.room[leaf]) << 32; rating <= bestRating {
					if rating |= int64(s.crowding(t, leaf)); rating < bestRating {
						best, bestRating = pos, rating
					}
				}
				word &^= s.l.domains[leaf].bits(w)
			}
		}
		if best >= 0 {
			s.picks = append(s.picks, pick{best, job.role})
			return true
		}
	}
	return false
}

// tightestLeaf returns the leaf with the least room that holds the job, or -1.
func (s *search) tightestLeaf(job *packing) int32 {
	t, need := job.tally, job.need
	best, bestRating := int32(-1), int64(math.MaxInt64)
	first, end := s.l.overlapping(0, job.within)
	for i, room := range t.room[first:end] {
		if room < need {
			continue
		}
		leaf := first + int32(i)
		if job.mask != nil {
			room = t.roomOn(s.l.domains[leaf].parts, job.mask)
		}
		if room < need || int64(room)<<32 > bestRating || s.l.domains[leaf].standIn || !s.holdsLarge(job, leaf) {
			continue
		}
		if rating := int64(room)<<32 | int64(s.crowding(t, leaf)); rating < bestRating {
			best, bestRating = leaf, rating
		}
	}
	return best
}

func (s *search) holdsLarge(job *packing, d int32) bool {
	return job.large == nil || job.large.roomIn(s.l, d, job.mask) >= job.largeNeed
}

// rating orders the ways to spread a job. Lower is better, in the order of
// these fields.
type rating struct {
	preferred int // domains at the preferred tier
	tier      int // of the one domain that holds it all
	children  int // domains at the tier below
	leaves    int
	room      int // in that one domain
}

func (r *rating) less(o *rating) bool {
	switch {
	case r.preferred != o.preferred:
		return r.preferred < o.preferred
	case r.tier != o.tier:
		return r.tier < o.tier
	case r.children != o.children:
		return r.children < o.children
	case r.leaves != o.leaves:
		return r.leaves < o.leaves
	}
	return r.room < o.room
}

// chooseLeaves sets packer.best for a job that no real leaf holds.
func (s *search) chooseLeaves(job *packing) bool {
	l, t := s.l, job.tally
	best := rating{preferred: math.MaxInt}
	found := func() bool { return best.preferred != math.MaxInt }
	for tier := 1; tier <= job.ceiling && job.maxLeaves > 1; tier++ {
		for d, end := l.overlapping(tier, job.within); d < end; d++ {
			if t.room[d] >= job.need && !l.domains[d].standIn {
				s.consider(job, tier, &best, d)
			}
		}
		if found() && best.preferred <= 2 { // one preferred domain would have been found lower down
			return true
		}
	}
	if found() {
		return true
	}
	// Nodes without a leaf are the last resort: on their own, or with any root.
	if l.levels[0].gaps || len(s.c.loose) > 0 {
		for d, end := l.overlapping(0, job.within); d < end; d++ {
			if l.domains[d].standIn {
				s.consider(job, 0, &best, d)
			}
		}
	}
	top := &l.levels[l.tiers-1]
	if !found() && job.ceiling == l.tiers-1 && t.room[top.loose()] > 0 {
		for root := top.first; root < top.loose(); root++ {
			s.consider(job, job.ceiling, &best, root, top.loose())
		}
	}
	return found()
}

// consider spreads a job over some domains of a tier, and keeps the result if
// it is the best yet.
func (s *search) consider(job *packing, tier int, best *rating, domains ...int32) {
	r := rating{tier: tier}
	for _, d := range domains {
		r.room += int(job.tally.roomIn(s.l, d, job.mask))
	}
	if r.room < int(job.need) {
		return
	}
	leaves := s.descend(job, &r, tier-1, domains)
	if tier > 1 && (len(leaves) == 0 || len(leaves) > job.maxLeaves) {
		// Fewest domains at the upper tiers may cost leaves, or large nodes.
		leaves = s.descend(job, &r, 0, domains)
		r.children = math.MaxInt
	}
	if r.leaves = len(leaves); r.leaves > 0 && r.leaves <= job.maxLeaves && r.less(best) {
		*best, s.packer.best = r, append(s.packer.best[:0], leaves...)
	}
}

// descend narrows some domains to the fewest of each tier in turn, from a given
// one down, and returns the leaves.
func (s *search) descend(job *packing, r *rating, from int, domains []int32) []piece {
	p := &s.packer
	p.parents = p.parents[:0]
	for _, d := range domains {
		p.parents = append(p.parents, newPiece(d, 0))
	}
	prefer := int(s.shape.prefer)
	if prefer >= 0 {
		from = min(from, prefer)
	}
	for tier := max(from, 0); ; tier-- {
		p.children = p.children[:0]
		for _, parent := range p.parents {
			for d, end := s.l.overlapping(tier, s.l.domains[parent.domain()].span); d < end; d++ {
				if room := job.tally.roomIn(s.l, d, job.mask); room > 0 {
					p.children = append(p.children, newPiece(d, room))
				}
			}
		}
		var chosen []piece
		switch {
		case tier > 0:
			chosen = largest(p.children, job.need)
		case job.large != nil:
			chosen = s.coverUneven(job, p.children)
		default:
			chosen = tightest(p.children, job.need)
		}
		if tier >= from {
			r.children = len(chosen)
		}
		if tier == prefer {
			r.preferred = len(chosen)
		}
		if tier == 0 {
			return chosen
		}
		p.parents = append(p.parents[:0], chosen...)
	}
}

// fill picks the tightest nodes of a leaf for n workers, and returns n.
func (s *search) fill(job *packing, leaf, n int32) int32 {
	t, within := job.tally, s.l.domains[leaf].span
	start, left := len(s.picks), n
	sorted := true
	for class := 0; left > 0; class++ {
		if t.classSizes[class] == 0 {
			continue
		}
		before := left
		for w, end := within.words(); w < end && left > 0; w++ {
			for word := t.classes[class][w] & job.mask.allowed(w) & within.bits(w); word != 0 && left > 0; word &= word - 1 {
				pos := lowest(w, word)
				for range min(t.cells[pos].room(), left) {
					s.picks = append(s.picks, pick{pos, job.role})
					left--
				}
			}
		}
		sorted = sorted && (before == n || before == left)
	}
	if !sorted {
		sortByPosition(s.picks[start:])
	}
	return n
}

func sortByPosition(picks []pick) {
	slices.SortFunc(picks, func(a, b pick) int { return int(a.pos - b.pos) })
}
