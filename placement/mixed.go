package placement

import "slices"

// findMixed places a gang of several roles, or of segments. It tries domains
// from the leaves outward and the tightest first: role by role, and if that
// fails by backtracking.
func (s *search) findMixed(mask bitset, within span) bool {
	l, ceiling := s.l, s.ceiling()
	for tier := 0; tier <= ceiling; tier++ {
		first, end := l.overlapping(tier, within)
		s.regions = s.promising(s.regions[:0], first, end, mask)
		// Only the widest domains decide whether the gang fits at all, so the
		// others cannot use up their budget.
		budget := &s.trifles
		if tier == ceiling {
			budget = &s.budget
		}
		for left := s.regions; len(left) > 0 && (*budget > 0 || tier == ceiling); left = left[1:] {
			if s.findMixedIn(mask, budget, l.domains[tightestFirst(left).domain()].span) {
				return true
			}
		}
	}
	top := &l.levels[l.tiers-1]
	loose := l.domains[top.loose()].span
	if s.shape.within >= 0 || int(loose.lo) >= len(s.c.order) {
		return false
	}
	if top.first == top.loose() {
		return s.findMixedIn(mask, &s.budget, loose)
	}
	for root := top.first; root < top.loose(); root++ {
		if s.findMixedIn(mask, &s.budget, l.domains[root].span, loose) {
			return true
		}
	}
	return false
}

func (s *search) findMixedIn(mask bitset, budget *int, parts ...span) bool {
	depth := s.masks.depth
	region := s.masks.none()
	region.allow(mask, parts...)
	hull := span{parts[0].lo, parts[len(parts)-1].hi}
	*budget -= 16 * len(s.shape.roles)
	ok := s.placeInTurn(region, hull) || s.backtrack(region, hull, budget)
	s.masks.depth = depth
	return ok
}

// placeInTurn gives each role, the hardest first, its best place in what the
// earlier ones left.
func (s *search) placeInTurn(region bitset, hull span) bool {
	s.picks = s.picks[:0]
	depth := s.masks.depth
	apart, near := s.masks.none(), s.masks.none()
	claimed := 0
	for turn, r := range s.shape.hardFirst {
		ro := &s.shape.roles[r]
		mask := region
		if ro.apart {
			mask = s.masks.without(mask, apart)
		}
		ok := turn > 0 && s.placeRole(r, s.masks.both(mask, near), hull) || s.placeRole(r, mask, hull)
		s.masks.depth = depth + 2
		if !ok || turn == len(s.shape.roles)-1 {
			break
		}
		for _, p := range s.picks[claimed:] {
			s.claim(p.pos, ro, 1)
			near.allow(nil, s.l.domains[s.l.domainOf(p.pos, 0)].span)
			if ro.apart {
				apart.set(p.pos)
			}
		}
		claimed = len(s.picks)
	}
	s.unclaim(s.picks[:claimed])
	s.masks.depth = depth
	return len(s.picks) == s.shape.workers && s.spread(0) <= s.maxLeaves
}

// placeRole appends the picks of one role, or none.
func (s *search) placeRole(r int, mask bitset, hull span) bool {
	l, ro := s.l, &s.shape.roles[r]
	job := packing{
		tally: s.tally(r), role: int32(r), need: int32(ro.count),
		mask: mask, within: hull, ceiling: l.tiers - 1, maxLeaves: s.maxLeaves,
	}
	if ro.within == noTier {
		return s.pack(&job)
	}
	level := l.level(ro.within)
	if level < 0 {
		return false
	}
	// A domain's room is counted in whole segments.
	size := int32(ro.segment)
	s.pieces = s.pieces[:0]
	for d := l.levels[level].first; d < l.levels[level].loose(); d++ {
		if dom := &l.domains[d]; job.tally.room[d] >= size && dom.lo < hull.hi && hull.lo < dom.hi && !dom.standIn {
			if room := job.tally.roomIn(l, d, mask); room >= size {
				s.pieces = append(s.pieces, newPiece(d, room))
			}
		}
	}
	start, left := len(s.picks), job.need
	for _, p := range s.wholeSegments(s.pieces, size, left) {
		dom := &l.domains[p.domain()]
		job.mask, job.within, job.need = s.masks.none(), dom.span, min(left, p.room())
		job.mask.allow(mask, dom.parts...)
		if s.pack(&job) {
			left -= job.need
		}
		s.masks.pop()
	}
	if left > 0 {
		s.picks = s.picks[:start]
	}
	return left == 0
}

// wholeSegments is tightest for workers that come in segments of a size. Where
// leaves hold several of the domains, the fewest leaves come first.
func (s *search) wholeSegments(pieces []piece, size, need int32) []piece {
	if size == need && len(pieces) > 0 {
		tightestFirst(pieces)
		return pieces[:1]
	}
	leafOf := func(p piece) int32 { return s.l.domainOf(s.l.domains[p.domain()].lo, 0) }
	leaves := s.packer.parents[:0]
	for i, p := range pieces {
		pieces[i] = newPiece(p.domain(), p.room()/size*size)
		leaves = addRoom(leaves, leafOf(p), pieces[i].room())
	}
	s.packer.parents = leaves
	if len(leaves) < len(pieces) {
		leaves = tightest(leaves, need)
		pieces = slices.DeleteFunc(pieces, func(p piece) bool {
			_, chosen := slices.BinarySearchFunc(leaves, leafOf(p), func(l piece, leaf int32) int { return int(l.domain() - leaf) })
			return !chosen
		})
	}
	return tightest(pieces, need)
}

// claim books workers on a node for the length of a search, or with a negative
// count takes them off again. It counts their GPUs without choosing them.
func (s *search) claim(pos int32, ro *role, count int32) {
	i := s.c.order[pos]
	n := &s.st.nodes[i]
	n.charge(&ro.demand, count)
	n.unnamed += int16(ro.gpus * count)
	n.free = n.available()
	s.st.touch(i, n)
}

func (s *search) unclaim(picks []pick) {
	for _, p := range picks {
		s.claim(p.pos, &s.shape.roles[p.role], -1)
	}
}
