package placement

import (
	"cmp"
	"math"
	"slices"
)

// searchBudget is the number of looks at a node after which backtracking gives
// up: some milliseconds.
const searchBudget = 1 << 18

// backtracker tries every way to put groups of workers on a list of nodes.
type backtracker struct {
	s      *search
	budget *int

	spots  []spot
	byRole [][]int32 // for each role, the spots that it may use, domain by domain
	groups []group

	inLeaf []int32 // by domain: the gang's workers there
	leaves int
	local  bool // whether nodes in different domains differ
}

// spot is a node that some role can use.
type spot struct {
	pos   int32
	roles uint64
	apart bool // it has a OnePerNode worker of the gang
	n     *node
}

// group is workers of one role that must share a domain: a segment, or the role.
type group struct {
	role   int
	count  int32
	domain int32 // the one that it must use, or -1
	again  bool  // it is interchangeable with the group before
}

// backtrack fills picks if the gang fits in a region and the budget lasts.
func (s *search) backtrack(region bitset, hull span, budget *int) bool {
	s.picks = s.picks[:0]
	b := s.newBacktracker(budget)
	for _, r := range s.shape.hardFirst {
		ro := &s.shape.roles[r]
		for i := 0; i < ro.count; i += ro.segment {
			b.groups = append(b.groups, group{role: r, count: int32(ro.segment), domain: -1, again: i > 0})
		}
	}
	if *budget > 0 {
		if b.survey(region, hull); !b.roomy() {
			return false
		}
		if b.run() {
			return true
		}
	}
	s.gaveUp = s.gaveUp || s.budget <= 0
	return false
}

func (s *search) newBacktracker(budget *int) *backtracker {
	b := &s.tracker
	b.s, b.budget, b.groups, b.spots, b.leaves = s, budget, b.groups[:0], b.spots[:0], 0
	b.inLeaf = zeroed(b.inLeaf, int(s.l.levels[0].end))
	b.local = !s.shape.plain || s.maxLeaves < math.MaxInt32
	return b
}

// survey lists the spots of a region, in tree order.
func (b *backtracker) survey(region bitset, hull span) {
	s := b.s
	var fits [maxRoles]bitset
	for r := range s.shape.roles {
		fits[r] = s.tally(r).fits
	}
	for w, end := hull.words(); w < end; w++ {
		var word uint64
		for r := range s.shape.roles {
			word |= fits[r][w]
		}
		for word &= region[w]; word != 0; word &= word - 1 {
			sp := spot{pos: lowest(w, word)}
			sp.n = s.nodeAt(sp.pos)
			for r := range s.shape.roles {
				if fits[r].has(sp.pos) {
					sp.roles |= 1 << r
				}
			}
			b.spots = append(b.spots, sp)
		}
	}
}

// roomy reports whether the spots, on as many leaves as are allowed, have the
// GPUs, the nodes and each role's room. Most hopeless searches end here.
func (b *backtracker) roomy() bool {
	shape := b.s.shape
	if !b.covers(int32(shape.total.GPUs), func(sp *spot) int32 { return sp.n.free }) ||
		shape.distinct && !b.covers(int32(shape.workers), func(*spot) int32 { return 1 }) {
		return false
	}
	for r := range shape.roles {
		if !b.covers(int32(shape.roles[r].count), func(sp *spot) int32 { return b.room(r, sp) * int32(sp.roles>>r&1) }) {
			return false
		}
	}
	return true
}

// covers reports whether the best leaves that are allowed have enough of something.
func (b *backtracker) covers(need int32, has func(*spot) int32) bool {
	s := b.s
	s.pieces = s.pieces[:0]
	for i := range b.spots {
		s.pieces = addRoom(s.pieces, s.l.domainOf(b.spots[i].pos, 0), has(&b.spots[i]))
	}
	leaves := len(largest(s.pieces, need))
	return leaves > 0 && leaves <= s.maxLeaves
}

// run appends picks for all groups, in their order, or for none.
func (b *backtracker) run() bool {
	s := b.s
	b.byRole = extend(b.byRole, len(s.shape.roles))
	for r := range s.shape.roles {
		list := b.byRole[r][:0]
		for i := range b.spots {
			if b.spots[i].roles>>r&1 != 0 && b.domain(r, int32(i)) >= 0 {
				list = append(list, int32(i))
			}
		}
		slices.SortStableFunc(list, func(x, y int32) int { return cmp.Compare(b.domain(r, x), b.domain(r, y)) })
		b.byRole[r] = list
	}
	start := len(s.picks)
	ok := b.placeGroup(0, 0)
	s.unclaim(s.picks[start:])
	return ok
}

// domain returns a spot's domain at a role's own tier: 0 if the role has no
// tier, and -1 if the spot has no domain there.
func (b *backtracker) domain(r int, spot int32) int32 {
	return b.s.l.realDomain(b.spots[spot].pos, b.s.shape.roles[r].within)
}

// realDomain returns a position's domain at a tier: 0 for no tier, and -1 if it
// has none there.
func (l *layout) realDomain(pos int32, t tier) int32 {
	if t == noTier {
		return 0
	}
	level := l.level(t)
	if level < 0 || pos < 0 || !l.levels[level].placed.has(pos) {
		return -1
	}
	return l.domainOf(pos, level)
}

// nextDomain splits off the spots of a list's first domain, and adds up their room.
func (b *backtracker) nextDomain(r int, list []int32) (spots, rest []int32, room int32) {
	d, n := b.domain(r, list[0]), 0
	for ; n < len(list) && b.domain(r, list[n]) == d; n++ {
		room += b.room(r, &b.spots[list[n]])
	}
	*b.budget -= n
	return list[:n], list[n:], room
}

func (b *backtracker) room(r int, sp *spot) int32 {
	ro := &b.s.shape.roles[r]
	if ro.apart && sp.apart {
		return 0
	}
	return b.s.c.kinds.items[ro.kind].fit(sp.n)
}

// placeGroup places group g and all later ones. The group before went to the
// domain previous.
func (b *backtracker) placeGroup(g int, previous int32) bool {
	if g == len(b.groups) {
		return true
	}
	gr := &b.groups[g]
	if !gr.again && !b.hopeful(g) {
		return false
	}
	for list := b.byRole[gr.role]; len(list) > 0 && *b.budget > 0; {
		d := b.domain(gr.role, list[0])
		spots, rest, room := b.nextDomain(gr.role, list)
		if (gr.domain < 0 || gr.domain == d) && (!gr.again || d >= previous) && b.placeWorkers(g, spots, gr.count, room) {
			return true
		}
		list = rest
	}
	return false
}

// hopeful reports whether each role from group g on still has room on its own.
func (b *backtracker) hopeful(g int) bool {
	for g < len(b.groups) {
		r, smallest, need := b.groups[g].role, b.groups[g].count, int32(0)
		for ; g < len(b.groups) && b.groups[g].role == r; g++ {
			need, smallest = need+b.groups[g].count, min(smallest, b.groups[g].count)
		}
		unit := int32(1)
		if smallest == int32(b.s.shape.roles[r].segment) {
			unit = smallest // all are whole segments
		}
		for list := b.byRole[r]; len(list) > 0 && need > 0; {
			var room int32
			if _, list, room = b.nextDomain(r, list); room >= smallest {
				need -= room / unit * unit
			}
		}
		if need > 0 {
			return false
		}
	}
	return true
}

// placeWorkers places what is left of group g on some spots with a total room,
// and then all later groups.
func (b *backtracker) placeWorkers(g int, spots []int32, left, room int32) bool {
	r := b.groups[g].role
	var tried *spot
	for i := 0; i < len(spots) && room >= left && *b.budget > 0; i++ {
		*b.budget--
		sp := &b.spots[spots[i]]
		here := b.room(r, sp)
		room -= here
		if here == 0 || tried != nil && b.twins(tried, sp) {
			continue
		}
		tried = sp
		for n := min(here, left); n > 0 && n+room >= left; n-- {
			b.put(r, sp, n)
			if b.leaves <= b.s.maxLeaves && (n == left && b.placeGroup(g+1, b.domain(r, spots[i])) ||
				n < left && b.placeWorkers(g, spots[i+1:], left-n, room)) {
				return true
			}
			b.put(r, sp, -n)
		}
	}
	return false
}

// put adds workers to a spot, or with a negative count takes the latest back.
func (b *backtracker) put(r int, sp *spot, count int32) {
	s, ro := b.s, &b.s.shape.roles[r]
	s.claim(sp.pos, ro, count)
	if ro.apart {
		sp.apart = count > 0
	}
	b.enterLeaf(sp.pos, count)
	s.picks = s.picks[:len(s.picks)+int(min(count, 0))]
	for range count {
		s.picks = append(s.picks, pick{sp.pos, int32(r)})
	}
}

func (b *backtracker) enterLeaf(pos, count int32) {
	n := &b.inLeaf[b.s.l.domainOf(pos, 0)]
	if *n == 0 {
		b.leaves++
	}
	if *n += count; *n == 0 {
		b.leaves--
	}
}

// twins reports whether two spots are interchangeable, so that what failed on
// one need not be tried on the other.
func (b *backtracker) twins(x, y *spot) bool {
	for name := range b.s.shape.total.Named {
		if x.n.named[name] != y.n.named[name] {
			return false
		}
	}
	return x.roles == y.roles && x.apart == y.apart &&
		x.n.free == y.n.free && x.n.cpu == y.n.cpu && x.n.memory == y.n.memory && (x.n.workers == 0) == (y.n.workers == 0) &&
		(!b.local || slices.Equal(b.s.l.path(x.pos), b.s.l.path(y.pos)))
}
