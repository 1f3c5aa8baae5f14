package transport

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/transport/internal/udp"
)

// patience is how long a test waits for what should take milliseconds.
const patience = time.Minute

var testCA = sync.OnceValue(func() *CA {
	ca, err := NewCA()
	if err != nil {
		panic(err)
	}
	return ca
})

func echo(_ context.Context, req *Request) ([]byte, error) { return req.Body, nil }

// open starts an endpoint on loopback, with a certificate for name unless cfg has an identity.
func open(t testing.TB, name string, cfg Config) *Endpoint {
	t.Helper()
	return openAt(t, "127.0.0.1:0", name, cfg, udp.Options{})
}

func openAt(t testing.TB, addr, name string, cfg Config, opts udp.Options) *Endpoint {
	t.Helper()
	var err error
	if cfg.Identity == nil {
		cfg.Identity, err = testCA().NewIdentity(name)
		require.NoError(t, err)
	}
	if cfg.PeerTimeout == 0 {
		cfg.PeerTimeout = patience
	}
	e, err := listen(addr, cfg, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func peerOf(e *Endpoint) Peer { return Peer{Addr: e.Addr().String(), Name: e.cfg.Identity.Name()} }

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(b)
	return b
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, time.Millisecond, what)
}

// requireSettled waits until the endpoints hold nothing of any call.
func requireSettled(t testing.TB, endpoints ...*Endpoint) {
	t.Helper()
	for _, e := range endpoints {
		eventually(t, "the endpoint lets go of every call", func() bool {
			s := e.Stats()
			return s.OpenCalls == 0 && s.OpenRequests == 0 && s.Memory == 0
		})
	}
}
