package placement

import (
	"cmp"
	"slices"
)

// Replace looks for new places for the workers that an allocation has on one
// node, and changes nothing. In p every other rank is as it was, and the
// request's constraints hold; if that cannot be, it returns false. To act on the
// answer, release the allocation and take p.
func (c *Cluster) Replace(a Allocation, failed NodeID, scope Scope, p *Placement) bool {
	p, r := c.orDiscard(p), c.allocations.get(a)
	if r == nil {
		p.Workers = p.Workers[:0]
		return false
	}
	p.Workers = append(p.Workers[:0], r.workers...)
	for i, w := range p.Workers {
		if w.Node == failed {
			p.Workers[i] = Worker{Role: w.Role}
		}
	}
	// Neither the handles nor the mark can be stale. Closing fails only for a
	// node that is gone, which needs none.
	mark, shape := c.Mark(), r.shape
	_ = c.Release(a)
	_ = c.SetOpen(failed, false)
	ok := c.Complete(shape, scope, p)
	_ = c.Undo(mark)
	return ok
}

// Complete fills in the workers of p that have a Role and no Node, as near to
// their neighbours in rank as it can, and changes nothing in the cluster. The
// others are pinned: Take must be able to book them, and the scope's node sets
// do not apply to them. If the request's constraints cannot all hold, it empties
// p and returns false. It reads every node that has room.
func (c *Cluster) Complete(shape *Shape, scope Scope, p *Placement) bool {
	if shape != nil && c.entry(shape) == nil {
		// An allocation outlives its shape's references, as those of Place do.
		shape, _ = c.Compile(shape.request) // it was valid before
		defer c.Forget(shape)
	}
	p = c.orDiscard(p)
	ok := checkRoles(shape, p.Workers) == nil
	if ok && !slices.ContainsFunc(p.Workers, Worker.pinned) {
		return c.Find(shape, scope, p)
	}
	if ok = ok && c.begin(&c.live, shape, scope.MaxLeaves).complete(scope, p.Workers); !ok {
		p.Workers = p.Workers[:0]
	}
	return ok
}

func (w Worker) pinned() bool { return w.Node != NodeID{} }

func (s *search) complete(scope Scope, workers []Worker) bool {
	c := s.c
	if s.shape.exclusive != noTier && c.checkAlone(s.shape, workers) != nil {
		return false
	}
	mask := s.allowed(scope) // before the pinned workers make their domains busy
	var pins []Worker
	defer func() { c.book(s.shape, pins, -1) }()
	for rank, w := range workers {
		if w.pinned() {
			if c.checkWorker(&s.shape.roles[w.Role], w, true) != nil {
				return false
			}
			c.book(s.shape, workers[rank:rank+1], 1)
			pins = append(pins, w)
		}
	}
	mask, ok := s.besidePins(mask, pins)
	if !ok {
		return false
	}
	// Pins under no switch leave the choice of a root open.
	top := &s.l.levels[s.l.tiers-1]
	for root := top.first; root < top.end; root++ {
		inside := func(w Worker) bool {
			d := s.l.domainOf(c.node(w.Node).pos, s.l.tiers-1)
			return d == root || d == top.loose()
		}
		if slices.ContainsFunc(pins, func(w Worker) bool { return !inside(w) }) {
			continue
		}
		region := s.masks.none()
		region.allow(mask, s.l.domains[root].span, s.l.domains[top.loose()].span)
		if s.completeIn(region, workers, pins) {
			return true
		}
		s.masks.pop()
	}
	return false
}

// besidePins narrows a mask to the required domain and the label value of the
// pinned workers. It returns false if they disagree among themselves.
func (s *search) besidePins(mask bitset, pins []Worker) (bitset, bool) {
	same := s.masks.without(nil, nil)
	first := s.c.node(pins[0].Node).pos
	if s.shape.within != noTier {
		d := s.l.realDomain(first, s.shape.within)
		if d < 0 {
			return nil, false
		}
		clear(same)
		same.allow(nil, s.l.domains[d].parts...)
	}
	if label := s.shape.request.SameLabel; label != "" {
		values := s.c.labelValues(label)
		i := slices.IndexFunc(values, func(v labelValue) bool { return v.positions.word(int(first>>6))>>(first&63)&1 != 0 })
		if i < 0 {
			return nil, false
		}
		same = s.masks.both(same, values[i].positions)
	}
	return s.masks.both(mask, same), !slices.ContainsFunc(pins, func(w Worker) bool { return !same.has(s.c.node(w.Node).pos) })
}

func (s *search) completeIn(region bitset, workers, pins []Worker) bool {
	b := s.newBacktracker(&s.budget)
	gaps, ok := b.groupGaps(workers)
	if !ok {
		return false
	}
	b.survey(region, s.l.everywhere())
	apart := s.masks.none()
	defer s.masks.pop()
	for _, w := range pins {
		pos := s.c.node(w.Node).pos
		b.enterLeaf(pos, 1)
		if s.shape.roles[w.Role].apart {
			apart.set(pos)
		}
	}
	for i := range b.spots {
		b.spots[i].apart = apart.has(b.spots[i].pos)
	}
	if len(gaps) > 0 {
		b.sortByNearness(s.c.node(neighbour(workers, gaps[0]).Node).pos)
	}
	if b.leaves > s.maxLeaves || !b.run() {
		return false
	}
	var found Placement
	s.emit(&found) // in the order of gaps: by role, then by segment
	for i, rank := range gaps {
		workers[rank] = found.Workers[i]
	}
	return true
}

// groupGaps makes a group of the unpinned ranks of each segment, and lists those
// ranks. It returns false if the pins of a segment lie in different domains.
func (b *backtracker) groupGaps(workers []Worker) (gaps []int, ok bool) {
	for r := range b.s.shape.roles {
		ro := &b.s.shape.roles[r]
		g, seen := group{role: r, domain: -1}, 0
		for rank, w := range workers {
			if w.Role != r {
				continue
			}
			if !w.pinned() {
				g.count++
				gaps = append(gaps, rank)
			} else if d := b.s.l.realDomain(b.s.c.node(w.Node).pos, ro.within); d >= 0 && (g.domain < 0 || g.domain == d) {
				g.domain = d
			} else {
				return nil, false
			}
			if seen++; seen%ro.segment == 0 {
				if g.count > 0 {
					b.groups = append(b.groups, g)
				}
				g = group{role: r, domain: -1}
			}
		}
	}
	return gaps, true
}

// neighbour returns the pinned worker nearest in rank, of which there must be one.
func neighbour(workers []Worker, rank int) Worker {
	for step := 1; ; step++ {
		for _, i := range [2]int{rank - step, rank + step} {
			if i >= 0 && i < len(workers) && workers[i].pinned() {
				return workers[i]
			}
		}
	}
}

// sortByNearness puts first the spots that share an NVLink domain with a
// position, then those that add no leaf, then the nearest and the tightest.
func (b *backtracker) sortByNearness(to int32) {
	l := b.s.l
	distance := func(pos int32) (d int) {
		for _, t := range [2]tier{acceleratorTier, subDomainTier} {
			if own := l.realDomain(to, t); own < 0 || own != l.realDomain(pos, t) {
				d += 1 << 16
			}
		}
		if b.inLeaf[l.domainOf(pos, 0)] == 0 {
			d += 1 << 8
		}
		for t := 0; t < l.tiers && l.domainOf(pos, t) != l.domainOf(to, t); t++ {
			d++
		}
		return d
	}
	slices.SortStableFunc(b.spots, func(x, y spot) int {
		return cmp.Or(cmp.Compare(distance(x.pos), distance(y.pos)), cmp.Compare(x.n.free, y.n.free))
	})
}
