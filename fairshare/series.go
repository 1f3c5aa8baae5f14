package fairshare

import (
	"math"
	"slices"
)

// A series is a rate that changes over time, such as the units that a group
// holds, with its weighted sum over the window. It keeps one change for each
// step in which the rate changed, so a steady rate costs no memory, and a busy
// one no more than the window has steps.
type series struct {
	changes    []change // By step. None is all zero, so equal histories are stored alike.
	tail, head cursor   // At the two ends of the window.
	sum        int128
	calm       int64 // The window can move this many steps before a cursor meets a change.
}

// A change is everything that happened to a rate during one step.
type change struct {
	step int64
	rate int64 // Added to the rate, as if from the start of the step.
	fix  int64 // Added to the step's amount, since the change came later than that.
}

// A cursor is a position between two steps.
type cursor struct {
	next int // The first change ahead.
	rate int64
}

// A span is a run of steps in each of which the same rate comes to the same
// amount.
type span struct {
	from, to int64
	weight   int64 // Of all its steps.
	per      int64 // A step's amount is the rate times this,
	fraction bool  // where the rate may be a fraction.
}

func (sp *span) amount(rate int64) int64 {
	if sp.fraction {
		return scale(rate, sp.per)
	}
	return rate * sp.per
}

// shift adds to the rate from a time on, which may be past or future.
func (s *series) shift(w *window, at, rate int64) {
	step := floorDiv(at, w.stepMs)
	s.apply(w, change{step, rate, -rate * (at - step*w.stepMs)})
}

// apply books a change. One before the head must not be of a fraction.
func (s *series) apply(w *window, c change) {
	if c.step < w.head {
		s.head.rate += c.rate
		s.sum = s.sum.plus(c.rate*w.stepMs, w.weight(max(c.step, w.tail), w.head))
		if c.step < w.tail {
			s.tail.rate += c.rate
			return
		}
		s.sum = s.sum.plus(c.fix, w.weight(c.step, c.step+1))
		s.head.next += s.insert(c)
		return
	}
	s.insert(c)
}

// insert merges c into the changes, and returns how many more there are.
func (s *series) insert(c change) int {
	if c.rate == 0 && c.fix == 0 {
		return 0
	}
	s.calm = 0
	lo, hi := s.tail.next, len(s.changes)
	if s.head.next > lo && s.changes[s.head.next-1].step < c.step {
		lo = s.head.next // The usual case: the present, or the future.
	}
	for lo < hi {
		if mid := (lo + hi) / 2; s.changes[mid].step < c.step {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	if lo == len(s.changes) || s.changes[lo].step != c.step {
		s.changes = slices.Insert(s.changes, lo, c)
		return 1
	}
	old := &s.changes[lo]
	old.rate += c.rate
	old.fix += c.fix
	if old.rate != 0 || old.fix != 0 {
		return 0
	}
	s.changes = slices.Delete(s.changes, lo, lo+1)
	return -1
}

// sweep moves a cursor across adjacent spans, and adds their weighted amounts,
// times sign, to the sum.
func (s *series) sweep(c *cursor, w *window, spans []span, sign int64) {
	for i := range spans {
		sp := &spans[i]
		s.sum = s.sum.plus(sign*sp.amount(c.rate), sp.weight)
		for ; c.next < len(s.changes) && s.changes[c.next].step < sp.to; c.next++ {
			ch := &s.changes[c.next]
			more := sp.amount(c.rate+ch.rate) - sp.amount(c.rate)
			s.sum = s.sum.plus(sign*more, w.weight(ch.step, sp.to)).plus(sign*ch.fix, w.weight(ch.step, ch.step+1))
			c.rate += ch.rate
		}
	}
}

// skip moves a cursor up to a step, and counts nothing.
func (s *series) skip(c *cursor, to int64) {
	for ; c.next < len(s.changes) && s.changes[c.next].step < to; c.next++ {
		c.rate += s.changes[c.next].rate
	}
}

// A slide is one move of the window, worked out once for all series of a kind.
type slide struct {
	from, to          *window
	leaving, entering []span
	plain             int64 // The steps moved, if it only swaps one span for another.
}

func newSlide(from, to *window, leaving, entering []span) slide {
	m := slide{from: from, to: to, leaving: leaving, entering: entering}
	if len(leaving) == 1 && len(entering) == 1 && to.tail <= from.head && to.origin == from.origin {
		m.plain = to.head - from.head
	}
	return m
}

func (s *series) slide(m *slide) {
	if s.calm >= m.plain && m.plain > 0 {
		// The usual case, which does not even look at the changes.
		s.calm -= m.plain
		out, in := &m.leaving[0], &m.entering[0]
		s.sum = s.sum.plus(-out.amount(s.tail.rate), out.weight).plus(in.amount(s.head.rate), in.weight)
		return
	}
	s.sweep(&s.tail, m.from, m.leaving, -1)
	if m.to.tail > m.from.head {
		s.skip(&s.head, m.to.tail)
		s.tail, s.sum = s.head, int128{}
	} else if m.to.origin != m.from.origin {
		s.sum = s.sum.halved(uint((m.to.origin - m.from.origin) / m.to.halfLife()))
	}
	s.sweep(&s.head, m.to, m.entering, 1)
	s.compact()
	s.calm = min(s.stepsToChange(s.tail, m.to.tail), s.stepsToChange(s.head, m.to.head))
}

func (s *series) stepsToChange(c cursor, from int64) int64 {
	if c.next == len(s.changes) {
		return math.MaxInt64
	}
	return s.changes[c.next].step - from
}

// compact drops the changes behind the tail once they are half of all.
func (s *series) compact() {
	if gone := s.tail.next; gone > 0 && 2*gone >= len(s.changes) {
		s.changes = slices.Delete(s.changes, 0, gone)
		s.tail.next, s.head.next = 0, s.head.next-gone
	}
}

// spans appends the steps from one up to another, which are not behind c, as
// spans for fractions of this series.
func (s *series) spans(dst []span, c cursor, w *window, from, to int64) []span {
	s.skip(&c, from)
	for from < to {
		end, fix := to, int64(0)
		if c.next < len(s.changes) {
			ch := s.changes[c.next]
			if end = min(to, ch.step); end == from {
				end, fix = from+1, ch.fix
				c = cursor{c.next + 1, c.rate + ch.rate}
			}
		}
		dst = append(dst, span{from, end, w.weight(from, end), c.rate*w.stepMs + fix, true})
		from = end
	}
	return dst
}

// absorb adds the whole of another series of units.
func (s *series) absorb(w *window, other *series) {
	s.apply(w, change{step: w.tail - 1, rate: other.tail.rate})
	for _, c := range other.live() {
		s.apply(w, c)
	}
}

// live returns the changes that have not left the window.
func (s *series) live() []change { return s.changes[s.tail.next:] }

func (s *series) clone() series {
	c := *s
	c.changes = slices.Clone(s.live())
	c.tail.next, c.head.next = 0, s.head.next-s.tail.next
	return c
}
