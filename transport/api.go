package transport

import (
	"context"
	"crypto/x509"
	"errors"
	"net/netip"
)

// Peer says where to call and whom to expect there.
type Peer struct {
	// Addr is "host:port".
	Addr string
	// Name, if set, must be the name in the peer's certificate, or the call
	// fails before any of the request is sent. If empty, any member of the
	// cluster may answer.
	Name string
}

// String returns "name@host:port", or the address alone.
func (p Peer) String() string {
	if p.Name == "" {
		return p.Addr
	}
	return p.Name + "@" + p.Addr
}

// Handler answers one call. Its context ends when the caller gives up or is
// lost, or the endpoint closes. The reply is read after the handler returns, so
// it must not be changed afterwards. An error, or a panic, reaches the caller as
// a *[RemoteError].
type Handler func(ctx context.Context, req *Request) (reply []byte, err error)

// Request is a call as its handler sees it.
type Request struct {
	// From is the caller, with its verified name. Calling it reaches the
	// caller's own handler.
	From Peer
	// Certificate is the caller's verified certificate. It must not be modified.
	Certificate *x509.Certificate
	// Body is the request. The handler may keep it, unless it calls Recycle.
	Body []byte
}

// Recycle promises that the handler keeps no reference to Body once it has
// returned, except in its reply, so that the memory can serve a later request.
func (r *Request) Recycle() {}

// Endpoint makes and answers calls on one UDP socket.
type Endpoint struct{}

// Listen opens an endpoint on a UDP address such as ":7400" or "127.0.0.1:0".
func Listen(addr string, cfg Config) (*Endpoint, error) {
	return nil, errors.ErrUnsupported
}

// Addr returns the address that the endpoint is bound to.
func (e *Endpoint) Addr() netip.AddrPort { return netip.AddrPort{} }

// Call sends a request and waits for the reply. The request must not change
// until Call returns, and is not used afterwards. See [ErrNotSent] for errors.
func (e *Endpoint) Call(ctx context.Context, to Peer, request []byte) ([]byte, error) {
	return e.CallInto(ctx, to, request, nil)
}

// CallInto is Call with the reply placed in buf if it fits buf's capacity.
func (e *Endpoint) CallInto(ctx context.Context, to Peer, request, buf []byte) ([]byte, error) {
	return nil, callError(to, ErrNotSent, ErrClosed)
}

// Shutdown refuses new calls, waits for those in progress or for ctx, and closes.
func (e *Endpoint) Shutdown(ctx context.Context) error { return nil }

// Close fails the calls in progress, cancels handlers' contexts and closes the socket.
func (e *Endpoint) Close() error { return nil }
