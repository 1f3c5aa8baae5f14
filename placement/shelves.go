package placement

import "math/bits"

// topShelf holds every leaf with at least that much room.
const topShelf = 63

// shelves keeps the leaves sorted by their room, so that best fit need not read
// them all. Shelf n is the set of leaves with room for n workers; leaves without
// room are on none.
type shelves struct {
	sets     bitset // one after the other
	words    int32  // in each
	sizes    [topShelf + 1]int32
	occupied uint64 // bit n: shelf n is not empty
}

func (sh *shelves) reset(leaves int32) {
	n := words(int(leaves))
	*sh = shelves{sets: zeroed(sh.sets, n*(topShelf+1)), words: int32(n)}
}

func (sh *shelves) shelf(n int32) bitset { return sh.sets[n*sh.words:][:sh.words] }

// move follows a change in a leaf's room.
func (sh *shelves) move(leaf, from, to int32) {
	if from = min(from, topShelf); from > 0 {
		sh.sets.unset(from*sh.words<<6 + leaf)
		if sh.sizes[from]--; sh.sizes[from] == 0 {
			sh.occupied &^= 1 << from
		}
	}
	if to = min(to, topShelf); to > 0 {
		sh.sets.set(to*sh.words<<6 + leaf)
		sh.sizes[to]++
		sh.occupied |= 1 << to
	}
}

// fewest returns a lower bound on how many of a range of leaves cover a need.
// It is exact unless the top shelf is in use, or they cannot cover it at all.
func (sh *shelves) fewest(leaves span, need int32) int32 {
	if sh.occupied>>topShelf != 0 {
		return 1
	}
	var taken int32
	for left := sh.occupied; left != 0; {
		room := int32(bits.Len64(left) - 1)
		left &^= 1 << room
		var n int32
		for w, end := leaves.words(); w < end; w++ {
			n += int32(bits.OnesCount64(sh.sets[room*sh.words+w] & leaves.bits(w)))
		}
		if n*room >= need {
			return taken + (need+room-1)/room
		}
		taken, need = taken+n, need-n*room
	}
	return taken
}
