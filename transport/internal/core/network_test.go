package core

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/transport/internal/wire"
)

const ms = time.Millisecond

// network is a rack on a virtual clock: a FIFO uplink from each node, and a
// switch port with strict priorities towards it.
type network struct {
	t      testing.TB
	rand   *rand.Rand
	now    time.Duration
	events heap[*event]
	count  uint64
	nodes  map[netip.AddrPort]*node
	calls  []*simCall
	trace  uint32 // A digest of when packets of what size arrived.

	rate   float64 // Bytes per second.
	delay  time.Duration
	mtu    int
	buffer int  // Of each switch queue.
	markAt int  // The queue length from which ECN marks, if not zero.
	flat   bool // The switch ignores priorities.
	drops  int  // For want of buffer.

	loss, duplicate, reorder, corrupt float64
	// filter sees each packet as it leaves a node, and reports whether it goes on.
	filter func(from *node, d *wire.Datagram) bool
}

type event struct {
	at        time.Duration
	order     uint64
	run       func()
	heapPlace int
}

func (e *event) before(o *event) bool { return e.at < o.at || e.at == o.at && e.order < o.order }
func (e *event) place() *int          { return &e.heapPlace }

// port is the switch's side of a node's link.
type port struct {
	queues [wire.Levels][]wire.Datagram
	bytes  [wire.Levels]int
	busy   bool
	peak   int
}

func newNetwork(t testing.TB, seed uint64) *network {
	return &network{
		t: t, rand: rand.New(rand.NewPCG(seed, 0)), nodes: map[netip.AddrPort]*node{},
		rate: 25e6, delay: 25 * time.Microsecond, mtu: 1500, buffer: 512 << 10,
	}
}

func (n *network) after(d time.Duration, run func()) {
	n.count++
	n.events.fix(&event{at: n.now + d, order: n.count, run: run})
}

// runUntil runs events until done holds, and reports false if limit passes first.
func (n *network) runUntil(limit time.Duration, done func() bool) bool {
	end := n.now + limit
	for !done() {
		if len(n.events) == 0 || n.events[0].at > end {
			n.now = end
			return false
		}
		e := n.events[0]
		n.events.remove(e)
		n.now = e.at
		e.run()
	}
	return true
}

func (n *network) run(d time.Duration) { n.runUntil(d, func() bool { return false }) }

// finish runs until the calls have ended.
func (n *network) finish(limit time.Duration, calls ...*simCall) {
	n.t.Helper()
	require.True(n.t, n.runUntil(limit, func() bool {
		for len(calls) > 0 && calls[0].ended {
			calls = calls[1:]
		}
		return len(calls) == 0
	}), "a call did not end in %v", limit)
}

// succeed is finish for calls that must get their replies.
func (n *network) succeed(limit time.Duration, calls ...*simCall) {
	n.t.Helper()
	n.finish(limit, calls...)
	for _, c := range calls {
		require.NoError(n.t, c.rpc.Err)
	}
}

func (n *network) wireTime(d *wire.Datagram) time.Duration {
	return time.Duration(float64(len(d.Data)+d.IPOverhead()+frameOverhead) / n.rate * float64(time.Second))
}

func (n *network) chance(p float64) bool { return p > 0 && n.rand.Float64() < p }

func (n *network) send(from *node, d wire.Datagram) {
	to := n.nodes[d.Remote]
	if d.Data = bytes.Clone(d.Data); len(d.Data)+d.IPOverhead() > n.mtu || n.filter != nil && !n.filter(from, &d) {
		return
	}
	from.uplinkIdle = max(from.uplinkIdle, n.now) + n.wireTime(&d)
	if to == nil || n.chance(n.loss) {
		return
	}
	d.Path = wire.Path{Remote: from.addr}
	wait := from.uplinkIdle - n.now + n.delay
	if n.chance(n.duplicate) {
		twin := d
		twin.Data = bytes.Clone(d.Data)
		n.after(wait+time.Microsecond<<n.rand.IntN(24), func() { n.enqueue(to, twin) })
	}
	if n.chance(n.reorder) {
		wait += time.Microsecond << n.rand.IntN(16)
	}
	if n.chance(n.corrupt) {
		d.Data[n.rand.IntN(len(d.Data))] ^= 1 << n.rand.IntN(8)
	}
	n.after(wait, func() { n.enqueue(to, d) })
}

func (n *network) enqueue(to *node, d wire.Datagram) {
	p := &to.port
	if n.flat {
		d.Level = 0
	}
	if p.bytes[d.Level]+len(d.Data) > n.buffer {
		n.drops++
		return
	}
	d.Congested = n.markAt > 0 && p.bytes[d.Level] >= n.markAt
	p.queues[d.Level] = append(p.queues[d.Level], d)
	p.bytes[d.Level] += len(d.Data)
	if p.peak = max(p.peak, p.bytes[d.Level]); !p.busy {
		n.dequeue(to)
	}
}

func (n *network) dequeue(to *node) {
	p := &to.port
	p.busy = false
	for level := wire.Top; level >= 0 && !p.busy; level-- {
		if len(p.queues[level]) == 0 {
			continue
		}
		d := p.queues[level][0]
		p.queues[level], p.busy = p.queues[level][1:], true
		p.bytes[level] -= len(d.Data)
		n.after(n.wireTime(&d), func() {
			n.trace = crc32.Update(n.trace+uint32(n.now), crc32.IEEETable, []byte{byte(len(d.Data)), d.Level})
			n.dequeue(to)
			to.receive(d)
		})
	}
}
