package etcdtest

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy is a way to a member that can be cut. What it holds back arrives late, as
// it does when a real link heals.
type Proxy struct {
	Addr                      string
	HoldRequests, HoldReplies atomic.Bool
}

// NewProxy returns a proxy that ends with the test.
func NewProxy(t testing.TB, to *Member) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() { cancel(); listener.Close() })
	p := &Proxy{Addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			member, err := net.Dial("tcp", to.Addr)
			if err != nil {
				client.Close()
				continue
			}
			go relay(ctx, member, client, &p.HoldRequests)
			go relay(ctx, client, member, &p.HoldReplies)
		}
	}()
	return p
}

// Cut holds everything back, or lets it go.
func (p *Proxy) Cut(on bool) {
	p.HoldRequests.Store(on)
	p.HoldReplies.Store(on)
}

func relay(ctx context.Context, to, from net.Conn, hold *atomic.Bool) {
	defer to.Close()
	defer context.AfterFunc(ctx, func() { from.Close() })()
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		for hold.Load() && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
