package transport

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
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

func skipWithout(t *testing.T, addr string) {
	conn, err := net.ListenPacket("udp", addr)
	if err != nil {
		t.Skipf("this host has no such loopback address: %v", err)
	}
	require.NoError(t, conn.Close())
}

func requireEcho(t testing.TB, from *Endpoint, to Peer, size int) {
	t.Helper()
	request := noise(size)
	reply, err := from.Call(t.Context(), to, request)
	require.NoError(t, err, "size %d", size)
	require.True(t, bytes.Equal(request, reply), "size %d", size)
}

// requireFailure checks that err has exactly the given outcome, and the causes.
func requireFailure(t testing.TB, err, outcome error, causes ...error) {
	t.Helper()
	for _, want := range append(causes, outcome) {
		require.ErrorIs(t, err, want)
	}
	require.NotEqual(t, errors.Is(err, ErrNotSent), errors.Is(err, ErrOutcomeUnknown))
}

func callAsync(ctx context.Context, from *Endpoint, to Peer) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := from.Call(ctx, to, nil)
		result <- err
	}()
	return result
}

// gate is a handler that holds empty requests until it is opened, and echoes others.
type gate struct {
	entered chan context.Context
	opened  chan struct{}
}

func newGate() *gate { return &gate{make(chan context.Context, 16), make(chan struct{})} }

func (g *gate) handle(ctx context.Context, req *Request) ([]byte, error) {
	if len(req.Body) == 0 {
		g.entered <- ctx
		select {
		case <-g.opened:
		case <-ctx.Done():
		}
	}
	return req.Body, nil
}
