package fairshare

import (
	"fmt"
	"math/bits"
	"time"
)

// A Receipt names a run until it is settled. Receipts count up from 1, and may
// be stored: they work in clones and restored snapshots of their ledger.
type Receipt uint64

type run struct {
	node         *node
	units        int64
	start, until int64 // Protected, and so paid for, until then.
}

// Start opens a run that holds some units from a time on: now, or earlier for a
// run that is being adopted. Its protected time is charged at once. Time beyond
// that accrues at each step, with no further call, until it is settled.
func (l *Ledger) Start(g Group, units int64, at, protected time.Duration) (Receipt, error) {
	n := l.node(g)
	start := millis(at)
	switch {
	case n == nil:
		return 0, errStale
	case units < 0:
		return 0, fmt.Errorf("fairshare: run of %q holds %d units", n.path, units)
	case protected < 0:
		return 0, fmt.Errorf("fairshare: run of %q is protected for %v", n.path, protected)
	case start > l.now:
		return 0, fmt.Errorf("fairshare: run of %q starts at %v, but the clock reads %v: call Advance first", n.path, at, l.Now())
	}
	r := run{n, units, start, start + millis(protected)}
	if err := l.checkAmount(units, r.until-r.start); err != nil {
		return 0, err
	}
	l.charge(n, func(a *account, w *window) {
		a.held.shift(w, r.start, units)
		a.prepay(w, units, r.start, r.until)
	})
	l.lastReceipt++
	l.runs[l.lastReceipt] = r
	return l.lastReceipt, nil
}

// Settle ends a run, whose charge becomes exactly its time from start to end:
// unused protection is refunded, and so is whatever accrued after an end that
// is learnt late. Settling a run again, or the zero Receipt, does nothing.
func (l *Ledger) Settle(receipt Receipt, end time.Duration) error {
	if receipt > l.lastReceipt {
		return fmt.Errorf("fairshare: receipt %d was not issued by this ledger", receipt)
	}
	r, open := l.runs[receipt]
	if !open {
		return nil
	}
	stop := millis(end)
	if stop < r.start {
		return fmt.Errorf("fairshare: run %d ends at %v, before its start at %v", receipt, end, duration(r.start))
	}
	if err := l.checkAmount(r.units, max(stop-l.now, 0)); err != nil {
		return err
	}
	delete(l.runs, receipt)
	l.charge(r.node.heir(), func(a *account, w *window) {
		a.held.shift(w, stop, -r.units)
		if stop < r.until {
			a.prepay(w, -r.units, stop, r.until)
		} else {
			a.prepay(w, r.units, r.until, stop)
		}
	})
	return nil
}

// checkAmount refuses what the books cannot hold. It is safe on any goroutine.
func (l *Ledger) checkAmount(units, ms int64) error {
	if units > l.maxUnits || units < -l.maxUnits {
		return fmt.Errorf("fairshare: %d units are more than the limit of %d", units, l.maxUnits)
	}
	if hi, lo := bits.Mul64(uint64(max(units, -units)), uint64(ms)); hi > 0 || lo > maxAmount {
		return fmt.Errorf("fairshare: %d units for %d ms are more than the limit of 2^62 resource-milliseconds", units, ms)
	}
	return nil
}

// charge lets book change a node's account, and re-ranks what that affects.
func (l *Ledger) charge(n *node, book func(*account, *window)) {
	a, w, r := &n.account, &l.window, &l.ranking
	sum, ahead := a.held.sum, a.ahead
	book(a, w)
	if !r.current {
		return
	}
	more := a.ahead - ahead
	if a.held.sum != sum {
		if r.filled {
			r.current = false // Fills are made from past usage.
			return
		}
		more += a.past(w) - sum.over(w.present)
	}
	if more != 0 {
		r.charge(n.group.index, more)
	}
}
