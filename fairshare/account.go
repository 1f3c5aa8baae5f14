package fairshare

// An account holds the usage charged to one group itself, without its children.
type account struct {
	// held is the units in use. An open run has a start here but no end, which
	// is how it accrues with no call.
	held series

	// prepaid is the units charged for time after the window's edge: protection,
	// and what has ended or been reported since the last step. Both of its
	// cursors stay at the edge. As steps pass, its time moves from ahead into
	// the sum of held.
	prepaid series
	ahead   int64
}

// past returns the usage before the window's edge.
func (a *account) past(w *window) int64 { return a.held.sum.over(w.present) }

// prepay charges the part of an interval that lies after the window's edge.
func (a *account) prepay(w *window, units, from, to int64) {
	if from = max(from, w.edgeMs()); from < to {
		a.prepaid.shift(w, from, units)
		a.prepaid.shift(w, to, -units)
		a.ahead += units * (to - from)
	}
}

func (a *account) slide(m *slide) {
	a.held.slide(m)
	if p := &a.prepaid; len(p.live()) > 0 {
		a.ahead -= p.pass(m.to, m.from.head)
	}
}

// pass moves both cursors of a prepaid series from a step to the window's head,
// and returns the unweighted amount passed.
func (s *series) pass(w *window, from int64) int64 {
	amount := s.head.rate * (w.head - from) * w.stepMs
	first := s.head.next
	s.skip(&s.head, w.head)
	for _, c := range s.changes[first:s.head.next] {
		amount += c.rate*(w.head-c.step)*w.stepMs + c.fix
	}
	s.tail = s.head
	s.compact()
	return amount
}

// normalise picks one of the two ways to say that a rate is prepaid from the
// window's edge, so that equal books make equal snapshots.
func (a *account) normalise(w *window) {
	p := &a.prepaid
	if live := p.live(); len(live) > 0 && live[0].step == w.head {
		p.tail.rate += live[0].rate
		p.head = p.tail
		p.insert(change{step: w.head, rate: -live[0].rate})
	}
}

func (a *account) absorb(w *window, other *account) {
	a.held.absorb(w, &other.held)
	a.prepaid.tail.rate += other.prepaid.tail.rate
	a.prepaid.head = a.prepaid.tail
	for _, c := range other.prepaid.live() {
		a.prepaid.insert(c)
	}
	a.ahead += other.ahead
}

func (a *account) clone() account { return account{a.held.clone(), a.prepaid.clone(), a.ahead} }
