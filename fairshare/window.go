package fairshare

// A window is the run of whole steps that the books cover, and the weight of
// each. Step k is the time from k×stepMs up to (k+1)×stepMs.
//
// In a sliding window every weight is 1. With decay, it is not the old steps
// that shrink, which would round at every step and make the result depend on
// how time was advanced, but the new ones that grow: weights are integers that
// double exactly every half-life. Sums are then exact, can be corrected exactly
// at any later time, and halve without remainder when the tail passes a
// half-life. They are divided by the present weight only to be read.
type window struct {
	stepMs     int64
	tail, head int64 // The steps from tail up to head have ended; head is in progress.

	prefix  []int64 // prefix[r] sums the first r weights of a half-life; nil without decay.
	origin  int64   // The step with the first of those weights: a multiple of the half-life.
	present int64   // The weight of head.
}

// weightBits is the precision of the smallest weight.
const weightBits = 24

func newWindow(c Config, now int64) window {
	w := window{stepMs: millis(c.Step), head: int64(c.Window / c.Step)}
	if c.HalfLife > 0 {
		w.prefix = growth(int64(c.HalfLife / c.Step))
	}
	return w.movedTo(floorDiv(now, w.stepMs))
}

func (w window) movedTo(head int64) window {
	w.tail, w.head = head-(w.head-w.tail), head
	if n := w.halfLife(); n > 0 {
		w.origin = floorDiv(w.tail, n) * n
	}
	w.present = w.weight(head, head+1)
	return w
}

// halfLife is in steps, and not positive without decay.
func (w *window) halfLife() int64 { return int64(len(w.prefix) - 1) }

// edgeMs is the time up to which the books are closed.
func (w *window) edgeMs() int64 { return w.head * w.stepMs }

// weight sums the weights of the steps from one up to another.
func (w *window) weight(from, to int64) int64 {
	if w.prefix == nil {
		return to - from
	}
	return w.weightBefore(to) - w.weightBefore(from)
}

func (w *window) weightBefore(step int64) int64 {
	n := w.halfLife()
	halves, rest := (step-w.origin)/n, (step-w.origin)%n
	return w.prefix[n]*(1<<halves-1) + w.prefix[rest]<<halves
}

// growth returns the running sums of 2^(r/n) for r from 0 up to n. It uses
// integers because math.Exp2 differs between processors in the last place.
func growth(n int64) []int64 {
	var shrink int64 // The greatest fraction whose n-th power is at most a half.
	for bit := whole / 2; bit > 0; bit /= 2 {
		if power(shrink|bit, n) <= whole/2 {
			shrink |= bit
		}
	}
	prefix := make([]int64, n+1)
	for r := range n {
		prefix[r+1] = prefix[r] + scale(power(shrink, n-r), 2<<weightBits)
	}
	return prefix
}

func power(fraction, n int64) int64 {
	result := whole
	for ; n > 0; n /= 2 {
		if n%2 == 1 {
			result = scale(result, fraction)
		}
		fraction = scale(fraction, fraction)
	}
	return result
}
