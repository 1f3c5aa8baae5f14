package core

import (
	"math"
	"math/bits"
	"time"

	"github.com/allot-sched/allot/transport/internal/wire"
)

const (
	// MaxUnscheduled bounds the bytes of a message that are sent without a grant.
	MaxUnscheduled = 128 << 10
	minUnscheduled = 12 << 10
	// grantDelay is what software adds to the round trip from first data to first grant.
	grantDelay = 200 * time.Microsecond

	// incastCalls is how many open calls make a caller ask for replies to be scheduled.
	incastCalls = 16

	retuneInterval = 50 * time.Millisecond

	// Cutoffs are learnt at most this often, from at least this many messages.
	learnInterval = time.Second
	learnMessages = 1000
)

// defaultTuning holds until a receiver says otherwise.
var defaultTuning = wire.Tuning{
	Unscheduled: minUnscheduled,
	Burst:       4 * minUnscheduled,
	Cutoffs:     [wire.Top]int{typicalPacket, 4 << 10, 16 << 10, wire.MaxMessage, wire.MaxMessage, wire.MaxMessage, wire.MaxMessage},
}

// tuning is what each end of a session has told the other to send without a grant.
type tuning struct {
	theirs       wire.Tuning // Governs what we send.
	theirVersion uint64
	blind        int // Unscheduled bytes sent, of which the peer has said nothing.
	ours         wire.Tuning
	version      uint64
	confirmed    uint64
	due          time.Duration
}

func newTuning() tuning { return tuning{theirs: defaultTuning, ours: defaultTuning} }

func (t *tuning) adopt(version uint64, theirs *wire.Tuning) {
	if version > t.theirVersion {
		t.theirVersion, t.theirs = version, *theirs
		t.theirs.Unscheduled = min(theirs.Unscheduled, MaxUnscheduled)
	}
}

// unscheduled returns how much of a message fills the path until a grant can come.
func (c *Core) unscheduled(s *session) int {
	n := MaxUnscheduled
	if !s.local {
		n = min(max(c.link.bytesIn(s.minRTT+grantDelay), minUnscheduled), n)
	}
	return min(n, c.capacity()/4, s.cwnd/2)
}

// retune tells the peer of any change, until it confirms.
func (c *Core) retune(now time.Duration, s *session) {
	t := &s.tuning
	t.due = now + retuneInterval
	want := wire.Tuning{
		Unscheduled: coarse(c.unscheduled(s)),
		Burst:       coarse(min(max(c.window(s), defaultTuning.Burst), c.capacity()/2, s.cwnd)),
		Cutoffs:     c.sizes.cutoffs,
	}
	if want != t.ours {
		t.ours = want
		t.version++
	}
	if t.confirmed < t.version {
		c.control(s, &wire.Frame{Kind: wire.Tune, ID: t.version, Tuning: &t.ours})
	}
}

// coarse rounds down to three significant bits, so that small drifts are not announced.
func coarse(n int) int {
	shift := max(bits.Len(uint(n))-3, 0)
	return n >> shift << shift
}

// sizes learns from the lengths of incoming messages how to share out the levels.
type sizes struct {
	// blind[i] is the unscheduled bytes of the messages no longer than bucketEnd(i).
	blind    [buckets]float64
	total    float64
	messages int
	learnt   time.Duration

	cutoffs         [wire.Top]int
	scheduledLevels int
}

const buckets = 4 * 30

// bucket returns a length's place on a scale with four steps to each doubling.
func bucket(length int) int {
	n := max(length-1, 0)
	shift := max(bits.Len(uint(n))-3, 0)
	return 4*shift + n>>shift
}

// bucketEnd returns the greatest length in a bucket.
func bucketEnd(i int) int {
	shift := max(i/4-1, 0)
	return (i - 4*shift + 1) << shift
}

func newSizes() sizes { return sizes{cutoffs: defaultTuning.Cutoffs, scheduledLevels: 4} }

func (z *sizes) add(now time.Duration, length, unscheduled int) {
	z.blind[bucket(length)] += float64(min(length, unscheduled) + wire.Overhead)
	z.total += float64(length + wire.Overhead)
	if z.messages++; z.messages >= learnMessages && now-z.learnt >= learnInterval {
		z.learn()
		z.learnt, z.messages = now, 0
	}
}

// learn gives unscheduled bytes levels in proportion to their share of all bytes,
// and each of those levels an equal part. Each kind keeps some levels whatever
// its share, for when the traffic changes.
func (z *sizes) learn() {
	var blind float64
	for _, n := range z.blind {
		blind += n
	}
	levels := min(max(int(math.Round(wire.Levels*blind/z.total)), 3), wire.Levels-2)
	z.scheduledLevels, z.total = wire.Levels-levels, z.total/2
	for i := range z.cutoffs {
		z.cutoffs[i] = wire.MaxMessage
	}
	var sum float64
	next := 0
	for i, n := range z.blind {
		if sum += n; n > 0 && next < levels-1 && sum >= blind*float64(next+1)/float64(levels) {
			z.cutoffs[next] = bucketEnd(i)
			next++
		}
		z.blind[i] /= 2
	}
	// However few bytes they are, messages of one packet keep the top level to themselves.
	if z.cutoffs[0] > typicalPacket {
		copy(z.cutoffs[1:levels-1], z.cutoffs[:])
		z.cutoffs[0] = typicalPacket
	}
}
