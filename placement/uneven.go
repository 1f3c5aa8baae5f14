package placement

import "slices"

// An uneven gang has one worker to a node, in two sizes. A set of nodes holds
// it exactly when enough of them fit the small size for all workers, and enough
// fit the large size for the large ones.

// maxSmaller bounds the small workers of a gang that is treated as uneven, and
// so the table of coverUneven. Gang never makes more.
const maxSmaller = MaxGPUsPerNode

// coverTable holds the buffers of coverUneven.
type coverTable struct {
	leaves []piece
	large  []int32 // for each number of leaves and of small-only nodes, the most large nodes
	from   []int8  // for each leaf and state, the small-only nodes before it was taken, or -1
}

// coverUneven is tightest for an uneven gang.
func (s *search) coverUneven(job *packing, leaves []piece) []piece {
	tb := &s.packer.table
	tb.leaves = append(tb.leaves[:0], leaves...)
	chosen := tightest(leaves, job.need)
	if s.largeRoom(job, chosen) >= job.largeNeed {
		return chosen
	}
	if len(chosen) == 0 || s.largeRoom(job, tb.leaves) < job.largeNeed {
		return nil
	}
	// The fewest for all workers and the fewest for the large ones are enough together.
	most := len(chosen)
	for i, leaf := range tb.leaves {
		leaves[i] = newPiece(leaf.domain(), job.large.roomIn(s.l, leaf.domain(), job.mask))
	}
	most = min(most+len(largest(leaves, job.largeNeed)), len(leaves))
	return s.coverByTable(job, leaves[:0], most)
}

func (s *search) largeRoom(job *packing, leaves []piece) int32 {
	var room int32
	for _, leaf := range leaves {
		room += job.large.roomIn(s.l, leaf.domain(), job.mask)
	}
	return room
}

// coverByTable finds the fewest leaves by dynamic programming.
func (s *search) coverByTable(job *packing, out []piece, most int) []piece {
	tb := &s.packer.table
	width := int(job.need-job.largeNeed) + 1
	states := (most + 1) * width
	tb.large, tb.from = resize(tb.large, states), resize(tb.from, states*len(tb.leaves))
	for i := range tb.large {
		tb.large[i] = -1
	}
	tb.large[0] = 0
	for i, leaf := range tb.leaves {
		large := job.large.roomIn(s.l, leaf.domain(), job.mask)
		from := tb.from[i*states:][:states]
		for j := range from {
			from[j] = -1
		}
		for n := min(i, most-1); n >= 0; n-- {
			for small, have := range tb.large[n*width:][:width] {
				to := (n+1)*width + min(small+int(leaf.room()-large), width-1)
				if have >= 0 && have+large > tb.large[to] {
					tb.large[to], from[to] = have+large, int8(small)
				}
			}
		}
	}
	for state, large := range tb.large {
		if large < job.largeNeed || large+int32(state%width) < job.need {
			continue
		}
		for i, leaf := range slices.Backward(tb.leaves) {
			if small := tb.from[i*states+state]; small >= 0 {
				out = append(out, leaf)
				state = (state/width-1)*width + int(small)
			}
		}
		inTreeOrder(out)
		return out
	}
	return nil
}

// fillUneven picks the nodes of an uneven gang from leaves that hold it.
func (s *search) fillUneven(job *packing, leaves []piece) {
	start := len(s.picks)
	part := *job
	take := func(n int32) (left int32) {
		for _, leaf := range leaves {
			n -= s.fill(&part, leaf.domain(), min(n, part.tally.roomIn(s.l, leaf.domain(), part.mask)))
		}
		return n
	}
	part.mask = s.masks.without(job.mask, job.large.fits)
	left := take(job.need - job.largeNeed)
	s.masks.pop()
	first := len(s.picks)
	part.tally, part.mask = job.large, job.mask
	take(job.largeNeed + left)
	for i := range job.largeNeed {
		s.picks[first+int(i)].role = job.largeRole
	}
	sortByPosition(s.picks[start:])
}
