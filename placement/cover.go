package placement

import "slices"

// piece is a domain and its room. As numbers, pieces sort by room and then in
// tree order.
type piece uint64

func newPiece(domain, room int32) piece { return piece(room)<<32 | piece(domain) }
func (p piece) domain() int32           { return int32(uint32(p)) }
func (p piece) room() int32             { return int32(p >> 32) }

// addRoom adds room in a domain to pieces that are being listed in tree order.
func addRoom(pieces []piece, domain, room int32) []piece {
	if last := len(pieces) - 1; last >= 0 && pieces[last].domain() == domain {
		pieces[last] = newPiece(domain, pieces[last].room()+room)
		return pieces
	}
	return append(pieces, newPiece(domain, room))
}

// tightestFirst moves the smallest piece to the front and returns it.
func tightestFirst(pieces []piece) piece {
	best := 0
	for i, p := range pieces {
		if p < pieces[best] {
			best = i
		}
	}
	pieces[0], pieces[best] = pieces[best], pieces[0]
	return pieces[0]
}

// largest returns the fewest pieces that cover a need, taking the largest, or
// none if all together fall short. It sorts its argument.
func largest(pieces []piece, need int32) []piece {
	slices.Sort(pieces)
	for i := len(pieces) - 1; i >= 0; i-- {
		if need -= pieces[i].room(); need <= 0 {
			return pieces[i:]
		}
	}
	return nil
}

// tightest returns as few pieces as largest does, but takes small ones where
// they are enough, so that large ones stay whole. The result is in tree order,
// and overwrites the argument.
func tightest(pieces []piece, need int32) []piece {
	top := largest(pieces, need)
	spare := -need
	for _, p := range top {
		spare += p.room()
	}
	// Swap each of the largest, from the least, for the first that will do. The
	// bar never falls, so one pass serves all.
	chosen, next := pieces[:0], 0
	for _, p := range top {
		for pieces[next].room() < p.room()-spare {
			next++
		}
		spare -= p.room() - pieces[next].room()
		chosen = append(chosen, pieces[next])
		next++
	}
	inTreeOrder(chosen)
	return chosen
}

func inTreeOrder(pieces []piece) {
	swap := func() {
		for i, p := range pieces {
			pieces[i] = p<<32 | p>>32
		}
	}
	swap()
	slices.Sort(pieces)
	swap()
}
