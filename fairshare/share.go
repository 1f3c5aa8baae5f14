package fairshare

import (
	"math"
	"math/bits"
)

// divideShares turns weights into fractions. It is put off until they are
// needed, because one change alters the fraction of every sibling.
func (l *Ledger) divideShares() {
	if !l.divided {
		root := l.nodes[0]
		root.ofParent, root.ofPool = whole, whole
		root.divide()
		l.divided = true
	}
}

// divide shares out a node's fraction of the pool among its descendants.
func (n *node) divide() {
	var largest float64
	for _, child := range n.children {
		largest = max(largest, child.share)
	}
	// Weights become integers by a power of two, which is exact on any processor
	// and serves weights of any size.
	_, exponent := math.Frexp(largest)
	shift := fractionBits - exponent - bits.Len(uint(len(n.children)))
	var total int64
	for _, child := range n.children {
		child.ofParent = int64(math.Ceil(math.Ldexp(child.share, shift)))
		total += child.ofParent
	}
	for _, child := range n.children {
		child.ofParent = mulDiv(child.ofParent, whole, max(total, 1))
		child.ofPool = scale(child.ofParent, n.ofPool)
		if child.share > 0 && n.ofPool > 0 {
			child.ofPool = max(child.ofPool, 1) // Only a share of zero is nothing.
		}
		if len(child.children) > 0 {
			child.divide()
		}
	}
}

// bookShares makes every group earn at its present fraction from now on. It
// runs just before the clock moves, so the fractions that came and went within
// one instant leave no trace, whether or not anyone read them.
func (l *Ledger) bookShares() {
	l.divideShares()
	w := &l.window
	elapsed := l.Capacity() * (l.now - w.edgeMs()) // The capacity of this step so far.
	if c := &l.capacity; c.head.next < len(c.changes) {
		elapsed += c.changes[c.head.next].fix
	}
	for _, n := range l.nodes[1:] {
		if !n.removed && n.earning != n.ofPool {
			n.earned.apply(w, change{w.head, n.ofPool - n.earning, scale(n.earning, elapsed) - scale(n.ofPool, elapsed)})
			n.earning = n.ofPool
		}
	}
	l.booked = true
}
