package fairshare

import (
	"fmt"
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
