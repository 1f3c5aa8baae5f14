//go:build linux

package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// warmConns is how many connections each pool opens beforehand, so that calls rarely wait for one.
const warmConns = 16

// classes are the longest requests of each priority, from the top. Longer ones take the lowest.
var classes = [...]int{1400, 4 << 10, 16 << 10, 64 << 10, 128 << 10, 256 << 10, 512 << 10}

// tcpNode frames each request with its length. It does not encrypt.
type tcpNode struct {
	listener       net.Listener
	pooled, marked bool

	mu    sync.Mutex
	conns []net.Conn
}

func listenTCP(addr string, pooled, marked bool) (Node, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	n := &tcpNode{listener: listener, pooled: pooled, marked: marked}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.serve(conn.(*net.TCPConn))
		}
	}()
	return n, nil
}

func (n *tcpNode) Addr() string { return n.listener.Addr().String() }

func (n *tcpNode) Close() {
	_ = n.listener.Close()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		_ = conn.Close()
	}
}

func (n *tcpNode) serve(conn *net.TCPConn) {
	defer conn.Close()
	if n.marked && Mark(conn, len(classes)) != nil { // Replies are short.
		return
	}
	in := bufio.NewReaderSize(conn, 64<<10)
	var header [4]byte
	for {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return
		}
		if _, err := in.Discard(int(binary.BigEndian.Uint32(header[:]))); err != nil {
			return
		}
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

func (n *tcpNode) connect(ctx context.Context, addr string, priority int) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	n.conns = append(n.conns, conn)
	n.mu.Unlock()
	return conn, Mark(conn.(*net.TCPConn), priority)
}

func (n *tcpNode) Dial(ctx context.Context, addr string) (Call, error) {
	if !n.pooled {
		conn, err := n.connect(ctx, addr, 0)
		if err != nil {
			return nil, err
		}
		return pipeline(conn), nil
	}
	pools := make([]*pool, 1)
	if n.marked {
		pools = make([]*pool, len(classes)+1)
	}
	for priority := range pools {
		p := &pool{connect: func(ctx context.Context) (net.Conn, error) { return n.connect(ctx, addr, priority) }}
		for range warmConns {
			conn, err := p.connect(ctx)
			if err != nil {
				return nil, err
			}
			p.free = append(p.free, conn)
		}
		pools[priority] = p
	}
	return func(ctx context.Context, request []byte) error {
		priority := len(pools) - 1
		for i := 0; priority > 0 && len(request) > classes[i]; i++ {
			priority--
		}
		return pools[priority].call(ctx, request)
	}, nil
}

func writeRequest(conn net.Conn, request []byte) error {
	_, err := (&net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(request))), request}).WriteTo(conn)
	return err
}

func readReply(in io.Reader) error {
	_, err := io.ReadFull(in, make([]byte, ReplySize))
	return err
}

// pipeline sends requests down one connection in order, without waiting for replies.
func pipeline(conn net.Conn) Call {
	var mu sync.Mutex
	in := bufio.NewReader(conn)
	last := make(chan struct{})
	close(last)
	return func(_ context.Context, request []byte) error {
		mu.Lock()
		turn, done := last, make(chan struct{})
		last = done
		err := writeRequest(conn, request)
		mu.Unlock()
		defer close(done)
		<-turn
		return errors.Join(err, readReply(in))
	}
}

// pool gives each call a connection of its own, the most recently used first.
type pool struct {
	connect func(context.Context) (net.Conn, error)
	mu      sync.Mutex
	free    []net.Conn
}

func (p *pool) take(ctx context.Context) (net.Conn, error) {
	p.mu.Lock()
	if n := len(p.free) - 1; n >= 0 {
		defer p.mu.Unlock()
		conn := p.free[n]
		p.free = p.free[:n]
		return conn, nil
	}
	p.mu.Unlock()
	return p.connect(ctx)
}

func (p *pool) call(ctx context.Context, request []byte) error {
	conn, err := p.take(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(writeRequest(conn, request), readReply(conn)); err != nil {
		return err
	}
	p.mu.Lock()
	p.free = append(p.free, conn)
	p.mu.Unlock()
	return nil
}

// Mark gives an IPv4 socket's packets one of the eight priorities.
func Mark(conn syscall.Conn, priority int) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TOS, priority<<5) })
	return errors.Join(failed, err)
}
