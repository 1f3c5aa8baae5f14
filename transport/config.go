package transport

import (
	"time"

	"github.com/hashicorp/go-hclog"
)

// Config configures an [Endpoint]. Only Identity is required.
type Config struct {
	// Identity is who this endpoint is, and whom it trusts.
	Identity *Identity

	// Handler answers calls. If nil, calls to this endpoint fail as not sent.
	Handler Handler

	// MaxMessageSize limits requests and replies, in both directions. The
	// default is 64 MiB and the most is 1 GiB.
	MaxMessageSize int

	// MaxMemory bounds the bytes held for messages that are arriving and for
	// requests whose handlers are running; messages beyond it wait at their
	// senders. It must be at least four times MaxMessageSize, and 1 MiB. The
	// default is eight times MaxMessageSize, or 64 MiB if that is more.
	MaxMemory int64

	// MaxPeerMemory is the part of MaxMemory that one peer's requests may hold.
	// It must be at least twice MaxMessageSize, and 256 KiB. The default is half
	// of MaxMemory.
	MaxPeerMemory int64

	// MaxPeers bounds the number of peers; the longest idle makes way for a new
	// one. The default is 16,384.
	MaxPeers int

	// PeerTimeout is how long a peer may stay silent before calls to it fail. A
	// slow handler is not silence. The default is 10 seconds.
	PeerTimeout time.Duration

	// LinkRate is the speed of this host's link in bits per second. The endpoint
	// sends no faster. If zero, it is measured.
	LinkRate int64

	// RTT is the round trip to assume until a peer's has been measured.
	RTT time.Duration

	// MTU is the largest IP packet to try, from 1,280 to 65,535. Each path is
	// probed whether or not it is set.
	MTU int

	// DSCP lists the code points (0 to 63) of the network's priorities, lowest
	// first: one to eight of them. The default is 0, 8, 16 and so on to 56. Give
	// a single one where switches are known to ignore them.
	DSCP []uint8

	// Logger receives handler panics and refused peers. If nil, nothing is logged.
	Logger hclog.Logger
}
