package fairshare

import (
	"cmp"
	"math/bits"
)

const maxRatio = 1_000_000

// A Standing is where a group stands, its descendants included. Amounts are in
// resource-milliseconds. A stale group has the zero Standing.
type Standing struct {
	// Share is the group's fraction of the pool now, from 0 to 1.
	Share float64 `json:"share"`
	// Units is that fraction of the healthy capacity now.
	Units float64 `json:"units"`

	// Usage is what it has been charged in the window, including protected time
	// still to come. An open run past its protection counts up to the last step.
	Usage int64 `json:"usage"`
	// Entitlement is its share of the healthy capacity over the window, up to
	// the last step.
	Entitlement int64 `json:"entitlement"`
	// Deficit is Entitlement less Usage: what the group is owed.
	Deficit int64 `json:"deficit"`

	// Budget is the entitlement that it is ranked by. It is more than
	// Entitlement in a new pool, and while the group has held its share for less
	// than a window.
	Budget int64 `json:"budget"`
	// Ratio is its usage over Budget, where usage includes its part of its
	// parent's from before it held its share. It is at most a million, which is
	// also the ratio of a group that is entitled to nothing.
	Ratio float64 `json:"ratio"`
	// Within says that Ratio is at most 1.
	Within bool `json:"within"`
}

// A row is all that is needed to rank a group and give its standing.
type row struct {
	key        uint64 // Orders siblings; see rekey.
	generation uint32 // Zero if there is no such group.
	parent     uint32
	position   uint32 // Among its siblings, by name.
	depth      uint16
	over       bool

	usage, entitlement int64
	fill, budget       int64
	ofPool             int64
}

// A key below hugeKey is a ratio with keyBits binary places.
const (
	keyBits     = 40
	hugeKey     = 1 << 61
	hopelessKey = 1 << 63
)

func (r *row) rankedUsage() int64 { return min(max(r.usage, 0), maxAmount-1) + r.fill }

// rekey ranks by ratio, then those whose ratio is off the scale by usage, then
// those with no budget by usage.
func (r *row) rekey() {
	usage := r.rankedUsage()
	r.over = usage > r.budget || r.budget == 0
	if r.budget == 0 {
		r.key = hopelessKey + uint64(usage)
	} else if r.key = uint64(mulDiv(usage, 1<<keyBits, r.budget)); r.key >= hugeKey {
		r.key = hugeKey + uint64(usage)/2
	}
}

const pageRows = 16

// A table holds rows by group index, in pages so that views can share them.
type table struct {
	pages    []*[pageRows]row
	capacity int64
}

func (t *table) row(index uint32) *row { return &t.pages[index/pageRows][index%pageRows] }

// find returns nil for a stale handle.
func (t *table) find(g Group) *row {
	if int(g.index/pageRows) < len(t.pages) && g.generation != 0 {
		if r := t.row(g.index); r.generation == g.generation {
			return r
		}
	}
	return nil
}

func (t *table) standing(g Group) Standing {
	r := t.find(g)
	if r == nil {
		return Standing{}
	}
	const precision = 1 << 22 // Rounding to this makes a third of 24 exactly 8.
	usage, ratio := max(r.usage, 0), float64(maxRatio)
	if r.budget > 0 {
		ratio = float64(r.rankedUsage()) / float64(r.budget)
		if ratio > maxRatio {
			ratio = maxRatio
		}
	}
	return Standing{
		Share:       float64(r.ofPool) / float64(whole),
		Units:       float64(scale(r.ofPool, t.capacity*precision)) / precision,
		Usage:       usage,
		Entitlement: r.entitlement,
		Deficit:     r.entitlement - usage,
		Budget:      r.budget,
		Ratio:       ratio,
		Within:      !r.over,
	}
}

// part returns the siblings at which two paths part, or the same row twice if
// one group contains the other.
func (t *table) part(a, b *row) (*row, *row) {
	for a.depth > b.depth {
		a = t.row(a.parent)
	}
	for b.depth > a.depth {
		b = t.row(b.parent)
	}
	for a.parent != b.parent {
		a, b = t.row(a.parent), t.row(b.parent)
	}
	return a, b
}

func (t *table) compare(g, h Group) int {
	a, b := t.find(g), t.find(h)
	switch {
	case a == nil && b == nil:
		return cmp.Or(cmp.Compare(g.index, h.index), cmp.Compare(g.generation, h.generation))
	case a == nil || b != nil && a.over && !b.over:
		return 1
	case b == nil || a.over != b.over:
		return -1
	}
	x, y := t.part(a, b)
	switch {
	case x == y:
		return cmp.Compare(a.depth, b.depth)
	case x.key != y.key:
		return cmp.Compare(x.key, y.key)
	}
	return cmp.Compare(x.position, y.position)
}

func (t *table) leads(g, h Group, marginPercent int) bool {
	a, b := t.find(g), t.find(h)
	if a == nil || b == nil || a.over && !b.over {
		return false
	}
	if a.over == b.over {
		a, b = t.part(a, b)
	}
	first, second := a.key, b.key
	if first >= hugeKey || second >= hopelessKey {
		return first < hopelessKey && second >= hopelessKey
	}
	if min(a.budget, b.budget) < 1000*budgetRounding {
		// Rounding may be a good part of so small a budget: assume the worst.
		if first > 0 {
			first = uint64(mulDiv(a.rankedUsage(), 1<<keyBits, max(a.budget-budgetRounding, 0)))
		}
		second = uint64(mulDiv(b.rankedUsage(), 1<<keyBits, b.budget+budgetRounding))
	}
	// Keys are rounded down, so a's ratio is below first+1.
	aHi, aLo := bits.Mul64(first+1, 100+uint64(max(marginPercent, 1)))
	bHi, bLo := bits.Mul64(second, 100)
	return aHi < bHi || aHi == bHi && aLo < bLo
}

// budgetRounding bounds the error in a budget, in resource-milliseconds.
const budgetRounding = 4
