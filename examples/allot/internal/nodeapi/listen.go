package nodeapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/allot-sched/allot/transport"
)

// Listener is the server's side of the network: a UDP port for agents' calls, and
// the TCP port of the same number for joining.
type Listener struct {
	handler  Handler
	ready    chan struct{} // closed once endpoint is set
	endpoint *transport.Endpoint
	joins    *http.Server
}

// Listen serves agents on an address such as ":7421". Every replica listens,
// whether or not it leads. A nil logger is silent.
func Listen(addr string, authority *Authority, handler Handler, logger hclog.Logger) (*Listener, error) {
	if logger == nil {
		logger = hclog.NewNullLogger()
	}
	identity, err := authority.ca.NewIdentity(serverName)
	if err != nil {
		return nil, err
	}
	l := &Listener{handler: handler, ready: make(chan struct{})}
	if l.joins, err = joinServer(authority, identity, handler, logger); err != nil {
		return nil, err
	}
	cfg := transport.Config{Identity: identity, Handler: l.answer, MaxMessageSize: maxMessage, Logger: logger}
	var tcp net.Listener
	// With port 0, the number that UDP gets may be taken for TCP.
	for tries := 10; ; tries-- {
		if l.endpoint, err = transport.Listen(addr, cfg); err != nil {
			return nil, fmt.Errorf("listen for agents: %w", err)
		}
		host, port, _ := net.SplitHostPort(addr)
		if tcp, err = net.Listen("tcp", net.JoinHostPort(host, fmt.Sprint(l.Addr().Port()))); err == nil {
			break
		}
		l.endpoint.Close()
		if port != "0" || tries == 0 {
			return nil, fmt.Errorf("listen for agents: %w", err)
		}
	}
	close(l.ready)
	go func() {
		if err := l.joins.ServeTLS(tcp, "", ""); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("nodes can no longer join", "error", err)
		}
	}()
	return l, nil
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() netip.AddrPort { return l.endpoint.Addr() }

// Close ends all calls and frees the ports.
func (l *Listener) Close() error { return errors.Join(l.joins.Close(), l.endpoint.Close()) }

func (l *Listener) answer(ctx context.Context, req *transport.Request) ([]byte, error) {
	select {
	case <-l.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	node, ok := strings.CutPrefix(req.From.Name, nodePrefix)
	if !ok {
		return encodeError(fmt.Errorf("%w: %q is not a node", ErrRefused, req.From.Name)), nil
	}
	m, body, err := decodeRequest(req.Body)
	if err != nil {
		return encodeError(err), nil
	}
	if m != methodSync {
		return unknownMethod(m), nil
	}
	host, _, _ := net.SplitHostPort(req.From.Addr)
	from := Caller{
		Node: node, Key: hash(req.Certificate.RawSubjectPublicKeyInfo), Host: host,
		Agent: remoteAgent{l.endpoint, req.From},
	}
	return serve(body, func(report Report) (Orders, error) { return l.handler.Sync(ctx, from, report) }), nil
}

func call[Out, In any](ctx context.Context, endpoint *transport.Endpoint, to transport.Peer, m method, in In) (out Out, err error) {
	request, err := encodeRequest(m, in)
	if err != nil {
		return out, err
	}
	reply, err := endpoint.Call(ctx, to, request)
	if err != nil {
		return out, err
	}
	return decodeReply[Out](reply)
}

type remoteAgent struct {
	endpoint *transport.Endpoint
	peer     transport.Peer
}

func (a remoteAgent) Order(ctx context.Context, orders Orders) error {
	_, err := call[struct{}](ctx, a.endpoint, a.peer, methodOrder, orders)
	return err
}

func (a remoteAgent) ReadLog(ctx context.Context, request LogRequest) (LogChunk, error) {
	ctx, cancel := context.WithTimeout(ctx, MaxLogWait+time.Minute)
	defer cancel()
	return call[LogChunk](ctx, a.endpoint, a.peer, methodReadLog, request)
}

func (a remoteAgent) WriteTerminal(ctx context.Context, input TerminalInput) error {
	_, err := call[struct{}](ctx, a.endpoint, a.peer, methodWriteTerminal, input)
	return err
}
