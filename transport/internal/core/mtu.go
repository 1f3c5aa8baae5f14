package core

import (
	"time"

	"github.com/allot-sched/allot/transport/internal/wire"
)

const (
	jumboFrame = 9000
	// probeRounds is how many unanswered probes show that a size does not fit.
	probeRounds    = 4
	searchInterval = 10 * time.Minute
	verifyInterval = time.Second
)

// commonMTUs are those of Ethernet, clouds, InfiniBand and tunnels.
var commonMTUs = [...]int{jumboFrame, 8896, 4092, 2044, 1500, 1460, 1420, 1380}

// pathMTU finds the largest packet that a path carries by sending some, so that
// it does not depend on ICMP.
type pathMTU struct {
	size  int // UDP payload in use.
	limit int

	verifying bool // The probes are of size itself, and not of larger ones.
	rounds    int  // Left to send.
	pending   bool // A round is to be sent now.
	due       time.Duration

	nextSearch, nextVerify time.Duration
}

func newPathMTU(path wire.Path, peerLimit, hint int) pathMTU {
	m := pathMTU{size: wire.MinPacket, limit: jumboFrame - path.IPOverhead(), due: Never}
	switch {
	case hint > 0:
		m.limit = hint - path.IPOverhead()
	case path.Remote.Addr().IsLoopback():
		m.limit = 65535 - path.IPOverhead()
	}
	m.limit = min(m.limit, peerLimit)
	return m
}

// exploreMTU looks for a larger size. Sessions that carry only short messages never do.
func (c *Core) exploreMTU(now time.Duration, s *session) {
	if m := &s.mtu; now >= m.nextSearch && m.due == Never && m.size < m.limit {
		m.nextSearch, m.verifying, m.rounds = now+searchInterval, false, probeRounds
		c.probe(now, s)
	}
}

// verifyMTU checks, after a loss, that the size in use still fits.
func (c *Core) verifyMTU(now time.Duration, s *session) {
	if m := &s.mtu; now >= m.nextVerify && m.due == Never && m.size > wire.MinPacket {
		m.nextVerify, m.verifying, m.rounds = now+verifyInterval, true, probeRounds
		c.probe(now, s)
	}
}

func (c *Core) probe(now time.Duration, s *session) {
	m := &s.mtu
	m.due = now + c.retryAfter(s, uint8(1+probeRounds-m.rounds))
	m.rounds--
	m.pending = true
	c.markUrgent(s)
	c.wakeBy(s, m.due)
}

func (c *Core) checkMTU(now time.Duration, s *session) {
	switch m := &s.mtu; {
	case now < m.due:
	case m.rounds > 0:
		c.probe(now, s)
	case m.verifying:
		m.size, m.due, m.nextSearch = wire.MinPacket, Never, now
		c.exploreMTU(now, s)
		m.nextSearch = now + 10*verifyInterval // It may have been an outage that lost the probes.
	default:
		m.due = Never
	}
}

func (m *pathMTU) confirm(size int) {
	if size < m.size || size > m.limit {
		return
	}
	if m.size = size; m.verifying || size == m.limit {
		m.due = Never
	}
}

func (c *Core) sendProbes(now time.Duration, s *session) {
	m := &s.mtu
	if !m.pending {
		return
	}
	if m.pending = false; m.verifying {
		c.sendProbe(now, s, m.size)
		return
	}
	if m.limit > m.size {
		c.sendProbe(now, s, m.limit)
	}
	for _, mtu := range commonMTUs {
		// Most paths take the limit or Ethernet's, so the first round tries no more.
		likely := mtu == 1500 || m.rounds < probeRounds-1
		if size := mtu - s.path.IPOverhead(); likely && size > m.size && size < m.limit {
			c.sendProbe(now, s, size)
		}
	}
}

// sendProbe does not charge the pacer, since the host refuses most sizes itself.
func (c *Core) sendProbe(now time.Duration, s *session, size int) {
	p := &c.packer
	c.reserve(now, s, wire.ProbeLane, size, size, false)
	p.buf = (&wire.Frame{Kind: wire.Probe, Length: size}).Append(p.buf)
	clear(p.buf[len(p.buf):p.end])
	p.buf = p.buf[:p.end]
	c.seal(now)
}
