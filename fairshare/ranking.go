package fairshare

import (
	"math/bits"
	"slices"
)

// A ranking is the owner's table, kept current. A charge updates the rows on
// one path. Whatever affects all groups only marks it out of date, and the next
// reader pays for one pass, however many such changes there were.
type ranking struct {
	table
	current bool
	filled  bool  // Some row has a fill.
	floor   int64 // See Ledger.floor.

	tallies     []tally // By index.
	unpublished []bool  // By page.

	// Lines catch up from a log of the groups charged, so that a charge costs
	// the same however many Lines there are. The clock counts charges, and jumps
	// past the whole log when all rows change.
	log   []uint32
	clock uint64
}

// A tally is a group's scratch for one pass. Once the group is ranked, past and
// entitlement include what was filled in.
type tally struct {
	usage, past      int64 // Of its subtree: all, and that before the window's edge.
	entitlement      int64
	ofParent, ofPool int64
}

// Standing returns where a group stands. Like [Ledger.Compare] and
// [Ledger.Leads] it allocates nothing and takes constant time, except that the
// first of them after a step or a change of shares takes O(groups).
func (l *Ledger) Standing(g Group) Standing { return l.ranked().standing(g) }

// Compare returns a negative number if a goes before b, and zero only if they
// are the same group. A group within its own budget goes before one that is
// over. Otherwise the lower ratio where their paths part goes first, then the
// lower name there; a group goes before its descendants. Stale groups go last.
func (l *Ledger) Compare(a, b Group) int { return l.ranked().compare(a, b) }

// Leads reports whether a goes before b by a clear margin, as it should before
// b's work is evicted for it. If a is within its budget and b is over, their own
// ratios are compared, and otherwise those where their paths part: b's must
// exceed a's by more than marginPercent of a's. A margin below 1 counts as 1, so
// that neither a tie nor rounding is ever a lead.
func (l *Ledger) Leads(a, b Group, marginPercent int) bool {
	return l.ranked().leads(a, b, marginPercent)
}

func (l *Ledger) ranked() *ranking {
	if !l.ranking.current {
		l.rank()
	}
	return &l.ranking
}

// floor returns the entitlement that a new pool counts as having, or zero once
// it has earned more. A pool with no capacity counts as having one unit, so that
// its groups still rank by usage over share.
func (l *Ledger) floor() int64 {
	// Rounding up to eight significant bits, by under 1%, spares a new pool from
	// ranking every group again for each node that joins.
	capacity := max(l.Capacity(), 1)
	grain := int64(1) << max(bits.Len64(uint64(capacity))-8, 0)
	floor := (capacity + grain - 1) &^ (grain - 1) * millis(l.config.credit())
	if floor <= l.capacity.sum.over(l.window.present) {
		return 0
	}
	return floor
}

// rank works out every row afresh.
func (l *Ledger) rank() {
	l.layOut()
	l.divideShares()
	r, w := &l.ranking, &l.window
	r.floor, r.filled = l.floor(), false

	// Children come after their parents, so this pass sums from the leaves up.
	clear(r.tallies)
	for _, n := range slices.Backward(l.order[1:]) {
		index := n.group.index
		t, parent := &r.tallies[index], &r.tallies[r.row(index).parent]
		past := n.account.past(w)
		t.past += past
		t.usage += past + n.account.ahead
		t.entitlement, t.ofParent, t.ofPool = max(n.earned.sum.over(w.present), 0), n.ofParent, n.ofPool
		parent.past += t.past
		parent.usage += t.usage
	}
	pool := &r.tallies[0]
	pool.past += l.nodes[0].account.past(w)
	pool.entitlement = l.capacity.sum.over(w.present)

	// Earnings are rounded at each step, by up to a resource-millisecond.
	rounding := w.head - w.tail + 1
	for _, g := range l.tree.groups {
		r.rank(g.index, rounding)
	}
	for i := range r.unpublished {
		r.unpublished[i] = true
	}
	r.clock += uint64(len(r.log)) + 1
	r.current = true
}

// rank works out the row of a group whose parent is done.
func (r *ranking) rank(index uint32, rounding int64) {
	row := r.row(index)
	t, parent := &r.tallies[index], &r.tallies[row.parent]
	earned := t.entitlement
	due := scale(t.ofParent, parent.entitlement) // Had it held its share all along.

	row.fill = 0
	if gap := due - earned; gap > rounding {
		row.fill = min(mulDiv(gap, max(parent.past, 0), parent.entitlement), maxAmount)
		r.filled = true
	} else if gap >= -rounding {
		earned = due
	}
	t.past, t.entitlement = max(t.past, 0)+row.fill, max(earned, due)

	row.usage, row.entitlement, row.ofPool = t.usage, earned, t.ofPool
	row.budget = max(t.entitlement, scale(t.ofPool, r.floor), min(t.ofPool, 1))
	row.rekey()
}

// layOut resets the rows for a changed tree.
func (r *ranking) layOut(order []*node, indexes int) {
	for _, page := range r.pages {
		clear(page[:])
	}
	for len(r.pages)*pageRows < indexes {
		r.pages = append(r.pages, new([pageRows]row))
		r.unpublished = append(r.unpublished, true)
	}
	r.tallies = slices.Grow(r.tallies[:0], indexes)[:indexes]
	for _, n := range order[1:] {
		parent := n.parent.group.index
		*r.row(n.group.index) = row{
			generation: n.group.generation,
			parent:     parent,
			position:   uint32(n.position),
			depth:      r.row(parent).depth + 1,
		}
	}
	// A Line that falls further behind than this is cheaper to rebuild.
	if len(r.log) < indexes {
		r.log = make([]uint32, 1<<bits.Len(uint(indexes)))
	}
}

// charge adds to the usage of a group and its ancestors.
func (r *ranking) charge(index uint32, amount int64) {
	*r.logged(r.clock) = index
	r.clock++
	for index != 0 {
		row := r.row(index)
		row.usage += amount
		row.rekey()
		r.unpublished[index/pageRows] = true
		index = row.parent
	}
}

func (r *ranking) logged(clock uint64) *uint32 { return &r.log[clock&uint64(len(r.log)-1)] }
