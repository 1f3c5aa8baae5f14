package fairshare

import "sync/atomic"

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
