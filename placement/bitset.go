package placement

import "math/bits"

// bitset is a set of small numbers, here node positions or node indexes.
type bitset []uint64

func words(n int) int { return (n + 63) >> 6 }

func (b bitset) has(i int32) bool { return b[i>>6]>>(i&63)&1 != 0 }
func (b bitset) set(i int32)      { b[i>>6] |= 1 << (i & 63) }
func (b bitset) unset(i int32)    { b[i>>6] &^= 1 << (i & 63) }
func (b bitset) flip(i int32)     { b[i>>6] ^= 1 << (i & 63) }

// word returns word w, which is empty past the end.
func (b bitset) word(w int) uint64 {
	if w < len(b) {
		return b[w]
	}
	return 0
}

// add is set for a bitset that may have to grow.
func (b *bitset) add(i int32) {
	*b = extend(*b, int(i>>6)+1)
	b.set(i)
}

// span is the positions from lo up to, but not including, hi.
type span struct{ lo, hi int32 }

// words returns the first word that the span touches and the one after its last.
func (s span) words() (first, end int32) { return s.lo >> 6, (s.hi + 63) >> 6 }

// bits returns the part of word w that lies in the span, which must touch it.
func (s span) bits(w int32) uint64 {
	m := ^uint64(0)
	if s.lo > w<<6 {
		m <<= s.lo & 63
	}
	if s.hi < (w+1)<<6 {
		m &= 1<<(s.hi&63) - 1
	}
	return m
}

// lowest returns the number that the lowest bit of word w stands for.
func lowest(w int32, word uint64) int32 { return w<<6 | int32(bits.TrailingZeros64(word)) }

// extend returns s with at least n elements; new ones are zero.
func extend[S ~[]E, E any](s S, n int) S {
	if len(s) < n {
		old := len(s)
		s = resize(s, n)
		clear(s[old:])
	}
	return s
}

// zeroed returns n zero elements, in the storage of s if they fit.
func zeroed[S ~[]E, E any](s S, n int) S { return extend(s[:0], n) }

// resize returns s with n elements. The values of new ones are unspecified.
func resize[S ~[]E, E any](s S, n int) S {
	if cap(s) < n {
		s = append(make(S, 0, max(n, 2*cap(s))), s...)
	}
	return s[:n]
}
