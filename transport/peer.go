package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/allot-sched/allot/transport/internal/udp"
)

// Peer says where to call and whom to expect there.
type Peer struct {
	// Addr is "host:port". A host name is looked up at most twice a minute while
	// calls succeed; after a failure, its next address is tried.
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

const routeLifetime = 30 * time.Second

// route is what a Peer.Addr was last found to mean.
type route struct {
	addr    netip.AddrPort
	expires time.Duration
	failed  bool
}

// resolve returns the address to call. It takes no lock while the answer is fresh.
func (e *Endpoint) resolve(ctx context.Context, now time.Duration, hostPort string) (netip.AddrPort, error) {
	last, known := e.routes.Load(hostPort)
	if known && !last.failed && now < last.expires {
		return last.addr, nil
	}
	addrs, err := e.lookUp(ctx, hostPort)
	if err != nil {
		if !known || ctx.Err() != nil {
			return netip.AddrPort{}, err
		}
		addrs = []netip.AddrPort{last.addr} // An outage of DNS is not one of the peer.
	}
	i := slices.Index(addrs, last.addr)
	if last.failed || i < 0 {
		i = (i + 1) % len(addrs)
	}
	if !known && e.routes.Size() >= e.cfg.MaxPeers {
		e.routes.Clear()
	}
	e.routes.Store(hostPort, route{addr: addrs[i], expires: now + routeLifetime})
	return addrs[i], nil
}

// lookUp returns the addresses of a host that this socket can reach, IPv4 first.
func (e *Endpoint) lookUp(ctx context.Context, hostPort string) ([]netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "udp", service)
	if err != nil {
		return nil, err
	}
	if port == 0 {
		return nil, fmt.Errorf("address %q has no port", hostPort)
	}
	own := e.Addr().Addr()
	var ips []netip.Addr
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		ips = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} // This host, as in package net.
	} else if err == nil {
		ips = []netip.Addr{ip}
	} else if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
		return nil, err
	}
	var addrs []netip.AddrPort
	for _, ip := range ips {
		if addr := udp.Canonical(netip.AddrPortFrom(ip, uint16(port))); addr.Addr().Is4() == own.Is4() || own == netip.IPv6Unspecified() {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("an endpoint bound to %s cannot reach %s, which is of the other IP version", own, host)
	}
	slices.SortStableFunc(addrs, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addrs, nil
}
