package core

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/transport/internal/wire"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds TestChaos runs")

// TestChaos replays a failure with -seeds large enough and -run TestChaos/seed=N.
func TestChaos(t *testing.T) {
	var all outcomes
	ran := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			all.add(chaos(t, seed))
			ran++
		})
	}
	t.Logf("%+v", all)
	if ran >= 20 { // The faults must be neither too mild to matter nor too harsh to pass anything.
		assert.Greater(t, all.replied, all.unsent+all.unknown)
		assert.Positive(t, all.unsent)
		assert.Positive(t, all.unknown)
	}
}

func TestASeedRepeats(t *testing.T) {
	assert.Equal(t, chaos(t, 3).trace, chaos(t, 3).trace)
}

type outcomes struct{ replied, unsent, unknown int }

func (o *outcomes) add(n *network) {
	for _, c := range n.calls {
		switch {
		case c.rpc.Err == nil:
			o.replied++
		case c.rpc.Unsent:
			o.unsent++
		default:
			o.unknown++
		}
	}
}

func pick[T any](n *network, choices ...T) T { return choices[n.rand.IntN(len(choices))] }

func chaos(t *testing.T, seed uint64) *network {
	n := newNetwork(t, seed)
	n.rate, n.delay = pick(n, 12e6, 125e6, 3e9), pick(n, 5*time.Microsecond, 100*time.Microsecond, 5*ms)
	n.mtu, n.buffer, n.flat, n.markAt = pick(n, 1280, 1500, 9000), pick(n, 32<<10, 512<<10), n.chance(0.3), pick(n, 0, 20<<10)
	n.loss, n.duplicate, n.reorder, n.corrupt = pick(n, 0, 0.01, 0.05, 0.2), pick(n, 0, 0.05), pick(n, 0, 0.02, 0.3), pick(n, 0, 0.02)
	nodes := make([]*node, 4)
	for i := range nodes {
		cfg := testConfig()
		cfg.MaxMessage, cfg.MaxMemory, cfg.MaxPeerMemory = 512<<10, pick[int64](n, 2<<20, 64<<20), pick[int64](n, 1<<20, 32<<20)
		cfg.SocketBuffer, cfg.PacketsPerKey = pick(n, 16<<10, 208<<10, 4<<20), pick(n, 300, wire.PacketsPerKey)
		cfg.Timeout, cfg.LinkRate = pick(n, time.Second, 10*time.Second), pick(n, 0, n.rate)
		nodes[i] = n.add(cfg)
	}
	const faulty = 4 * time.Second
	cut := map[[2]*node]int{}
	n.filter = func(from *node, d *wire.Datagram) bool { return cut[[2]*node{from, n.nodes[d.Remote]}] == 0 }
	sometime := func(within time.Duration) time.Duration { return time.Duration(n.rand.Int64N(int64(within))) }
	for range 30 {
		from := pick(n, nodes...)
		n.after(sometime(faulty), func() {
			for range pick(n, 1, 1, 3, 25) {
				randomCall(from, pick(n, nodes...))
			}
		})
	}
	for range n.rand.IntN(5) {
		link, at := [2]*node{pick(n, nodes...), pick(n, nodes...)}, sometime(faulty)
		n.after(at, func() { cut[link]++ })
		n.after(at+sometime(3*time.Second), func() { cut[link]-- })
	}
	for range n.rand.IntN(4) {
		n.after(sometime(faulty), func() { restart(pick(n, nodes...), n.chance(0.3), sometime(500*ms)) })
	}
	n.after(sometime(faulty), func() { n.mtu = pick(n, 1280, 1500, 9000) })

	// Every call ends while packets are still being lost.
	n.run(faulty + 3*time.Second)
	n.finish(10*time.Minute, n.calls...)

	// Once the network is whole, every pair can talk, and then all is forgotten.
	n.loss, n.reorder, n.corrupt = 0, 0, 0
	n.run(30 * time.Second)
	for _, from := range nodes {
		from.requireEmpty()
	}
	for _, from := range nodes {
		for _, to := range nodes {
			n.succeed(10*time.Second, from.call(to, 40_000, 40_000))
		}
	}
	n.run(idleTimeout + time.Minute)
	require.Empty(t, n.events, "something still runs")
	for _, h := range nodes {
		h.requireEmpty()
		require.Zero(t, len(h.core.sessions)+len(h.core.peers)+h.manager.Pending())
		require.LessOrEqual(t, h.peakMemory, h.cfg.MaxMemory)
	}
	for _, c := range n.calls {
		require.LessOrEqual(t, c.runs, 1, "call %d", c.number)
		require.Equal(t, c.runs == 1, bool(c.handler), "call %d: its handler was never released", c.number)
		if c.rpc.Err == nil || c.rpc.Unsent {
			require.Equal(t, c.rpc.Err == nil, c.runs == 1, "call %d ran %d times, and ended with %v", c.number, c.runs, c.rpc.Err)
		}
	}
	return n
}

func randomCall(from, to *node) {
	n := from.net
	if from.dead {
		return
	}
	size := func() int { return n.rand.IntN(pick(n, 1, 100, 100, 3000, 3000, 30_000, 30_000, 400_000)) }
	c := from.call(to, size(), size())
	c.work = pick(n, 0, 0, ms, 300*ms, 3*time.Second)
	if n.chance(0.1) {
		from.later(time.Microsecond<<n.rand.IntN(20), func(now time.Duration) { from.core.Cancel(now, &c.rpc, errCancelled) })
	}
}

func restart(h *node, gracefully bool, down time.Duration) {
	if h.dead {
		return
	}
	if gracefully {
		h.core.Close(h.net.now)
		h.pump()
	}
	h.crash()
	h.net.after(down, h.start)
}
