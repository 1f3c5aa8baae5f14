package fairshare

import (
	"fmt"
	"sync/atomic"
	"time"
)

type report struct {
	group           Group
	units, from, to int64
}

// Report charges a group for holding some units over an interval, as of the
// owner's next [Ledger.Advance]. It is for usage that has no receipt: last
// week's, late usage, and corrections, which have negative units.
//
// It is lock-free, and may be called from any goroutine. It allocates only when
// more reports are waiting than ever before, or more than 65,536.
//
// The usage of a group that has been removed goes to its parent; but a report
// made after a new group has taken over the removed one's index is dropped.
func (l *Ledger) Report(g Group, units int64, from, to time.Duration) error {
	r := report{g, units, millis(from), millis(to)}
	if g == (Group{}) {
		return errStale
	}
	if to < from {
		return fmt.Errorf("fairshare: usage ends at %v, before its start at %v", to, from)
	}
	if err := l.checkAmount(units, r.to-r.from); err != nil {
		return err
	}
	l.inbox.put(r)
	return nil
}

func (l *Ledger) collectReports() { l.reports = l.inbox.take(l.reports) }

// bookReports needs no order: integer sums come out the same in any.
func (l *Ledger) bookReports() {
	l.collectReports()
	for _, r := range l.reports {
		if n := l.payer(r.group); n != nil {
			l.charge(n, func(a *account, w *window) {
				a.held.shift(w, r.from, r.units)
				a.held.shift(w, r.to, -r.units)
				a.prepay(w, r.units, r.from, r.to)
			})
		}
	}
	l.reports = l.reports[:0]
	if cap(l.reports) > 2*lastRing {
		l.reports = nil // Left from loading a long history.
	}
}

// payer returns who pays for a group's usage, or nil if that is no longer known.
func (l *Ledger) payer(g Group) *node {
	if int(g.index) < len(l.nodes) && l.nodes[g.index].group == g {
		return l.nodes[g.index].heir()
	}
	return nil
}

// An inbox carries reports from any goroutine to the owner. They go into a
// ring or, when that is full, onto a list; the owner then makes a larger ring.
type inbox struct {
	ring     atomic.Pointer[ring]
	overflow atomic.Pointer[overflow]
	rings    []*ring // Every ring so far, since a slow sender may still write to an old one.
}

// The sizes of rings, which are powers of two.
const (
	firstRing = 1 << 8
	lastRing  = 1 << 16
)

type overflow struct {
	report report
	next   *overflow
}

func (in *inbox) put(r report) {
	if in.ring.Load().put(r) {
		return
	}
	for o := (&overflow{report: r}); ; {
		if o.next = in.overflow.Load(); in.overflow.CompareAndSwap(o.next, o) {
			return
		}
	}
}

// take appends every report whose put has returned.
func (in *inbox) take(dst []report) []report {
	before := len(dst)
	for _, r := range in.rings {
		dst = r.take(dst)
	}
	if in.overflow.Load() == nil {
		return dst
	}
	for o := in.overflow.Swap(nil); o != nil; o = o.next {
		dst = append(dst, o.report)
	}
	if size := len(in.ring.Load().slots); size < lastRing {
		for size *= 2; size < min(len(dst)-before, lastRing); {
			size *= 2
		}
		in.grow(size)
	}
	return dst
}

func (in *inbox) grow(size int) {
	r := &ring{slots: make([]slot, size)}
	for i := range r.slots {
		r.slots[i].turn.Store(uint64(i))
	}
	in.rings = append(in.rings, r)
	in.ring.Store(r)
}

// A ring is a bounded queue in which senders claim numbered tickets.
type ring struct {
	slots   []slot
	claimed atomic.Uint64
	taken   uint64 // Every ticket below this has been taken.
}

// A slot's turn is t while it waits for ticket t, and t+1 once that is written.
type slot struct {
	turn   atomic.Uint64
	report report
}

func (q *ring) slot(ticket uint64) *slot { return &q.slots[ticket&uint64(len(q.slots)-1)] }

// put returns false if the ring is full.
func (q *ring) put(r report) bool {
	for {
		ticket := q.claimed.Load()
		s := q.slot(ticket)
		turn := s.turn.Load()
		if turn < ticket {
			return false
		}
		if turn == ticket && q.claimed.CompareAndSwap(ticket, ticket+1) {
			s.report = r
			s.turn.Store(ticket + 1)
			return true
		}
	}
}

// take steps over tickets that are claimed but not yet written, so that one
// stalled sender holds up nobody.
func (q *ring) take(dst []report) []report {
	for ticket, end := q.taken, q.claimed.Load(); ticket < end; ticket++ {
		s := q.slot(ticket)
		turn := s.turn.Load()
		if turn == ticket+1 {
			dst = append(dst, s.report)
			s.turn.Store(ticket + uint64(len(q.slots)))
		}
		if turn != ticket && ticket == q.taken {
			q.taken++
		}
	}
	return dst
}
