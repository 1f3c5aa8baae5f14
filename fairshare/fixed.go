package fairshare

import (
	"math"
	"math/bits"
)

// A fraction is an int64 with fractionBits binary places, from 0 to whole.
const (
	fractionBits       = 62
	whole        int64 = 1 << fractionBits
)

// maxAmount bounds any one amount of resource-milliseconds.
const maxAmount = 1 << 62

// scale returns fraction × x, rounded to the nearest. Neither may be negative.
func scale(fraction, x int64) int64 {
	hi, lo := bits.Mul64(uint64(fraction), uint64(x))
	lo, carry := bits.Add64(lo, 1<<(fractionBits-1), 0)
	return int64((hi+carry)<<(64-fractionBits) | lo>>fractionBits)
}

// mulDiv returns a × b / c, rounded down, or math.MaxInt64 if that is less or c
// is zero. None may be negative.
func mulDiv(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return divide(hi, lo, uint64(c))
}

func divide(hi, lo, by uint64) int64 {
	if hi >= by {
		return math.MaxInt64
	}
	q, _ := bits.Div64(hi, lo, by)
	return int64(min(q, math.MaxInt64))
}

// floorDiv rounds towards minus infinity. The divisor is positive.
func floorDiv(a, b int64) int64 {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

// int128 is a two's complement integer.
type int128 struct{ hi, lo uint64 }

// plus returns x + a × b, where b is not negative.
func (x int128) plus(a, b int64) int128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	hi -= uint64(a>>63) & uint64(b)
	lo, carry := bits.Add64(x.lo, lo, 0)
	return int128{x.hi + hi + carry, lo}
}

func (x int128) negated() int128 {
	lo, borrow := bits.Sub64(0, x.lo, 0)
	return int128{-x.hi - borrow, lo}
}

// halved returns x divided by 2 to the n, for n below 64.
func (x int128) halved(n uint) int128 {
	return int128{uint64(int64(x.hi) >> n), x.lo>>n | x.hi<<(64-n)}
}

// over returns x / by, rounded towards zero.
func (x int128) over(by int64) int64 {
	if by == 1 {
		return int64(x.lo)
	}
	if int64(x.hi) < 0 {
		x = x.negated()
		return -divide(x.hi, x.lo, uint64(by))
	}
	return divide(x.hi, x.lo, uint64(by))
}
