package main

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"

	"github.com/allot-sched/allot/transport"
)

// tcpLink has one unencrypted connection to each peer, as collective libraries and gRPC do.
// A request is a length and a body. A worker has at most one barrier and one
// gradient open, so a reply need only say which of the two kinds it answers.
type tcpLink struct {
	listener      net.Listener
	handler       handler
	bitsPerSecond int64

	mu    sync.Mutex
	conns map[string]*tcpConn
}

type tcpConn struct {
	net.Conn
	writing sync.Mutex
	replies [2]chan struct{} // By kind.
	broken  chan struct{}
}

func listenTCP(addr string, _ *transport.Identity, bitsPerSecond int64, h handler) (link, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	l := &tcpLink{
		listener: listener, handler: h, bitsPerSecond: bitsPerSecond,
		conns: map[string]*tcpConn{},
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(conn)
		}
	}()
	return l, nil
}

func (l *tcpLink) addr() string { return l.listener.Addr().String() }

func (l *tcpLink) close(context.Context) {
	_ = l.listener.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

func (l *tcpLink) serve(conn net.Conn) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer conn.Close()
	var body []byte // Handlers look only at its length.
	for {
		var header [4]byte
		if _, err := io.ReadFull(conn, header[:]); err != nil {
			return
		}
		size := int(min(binary.BigEndian.Uint32(header[:]), maxGradient))
		if size > len(body) {
			body = make([]byte, size)
		}
		request := body[:size]
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		go func() {
			if l.handler(ctx, request) == nil {
				_, _ = conn.Write([]byte{kind(request)}) // If it fails, so does the next read.
			}
		}()
	}
}

func kind(request []byte) byte { return byte(min(len(request), 1)) }

func (l *tcpLink) connect(ctx context.Context, addr string) (*tcpConn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for deadline := time.Now().Add(startTime); l.conns[addr] == nil; {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		switch {
		case err == nil:
			c := &tcpConn{Conn: conn, replies: [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}, broken: make(chan struct{})}
			l.conns[addr] = c
			go c.readReplies()
		case ctx.Err() != nil || time.Now().After(deadline):
			return nil, err
		default:
			time.Sleep(100 * time.Millisecond)
		}
	}
	return l.conns[addr], nil
}

func (c *tcpConn) readReplies() {
	for reply := make([]byte, 1); ; c.replies[reply[0]%2] <- struct{}{} {
		if _, err := io.ReadFull(c, reply); err != nil {
			close(c.broken)
			return
		}
	}
}

func (l *tcpLink) call(ctx context.Context, to transport.Peer, request []byte) error {
	c, err := l.connect(ctx, to.Addr)
	if err != nil {
		return err
	}
	c.writing.Lock()
	if _, err = c.Write(binary.BigEndian.AppendUint32(nil, uint32(len(request)))); err == nil {
		err = l.writeAtRate(c, request)
	}
	c.writing.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-c.replies[kind(request)]:
	case <-c.broken:
		if len(c.replies[kind(request)]) == 0 {
			return io.ErrUnexpectedEOF
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

// writeAtRate writes no faster than the modelled link, if there is one, would carry TCP.
func (l *tcpLink) writeAtRate(w io.Writer, data []byte) error {
	const chunk, wireBitsPerByte = 32 << 10, 8 * 1538.0 / 1448
	start := time.Now()
	for at := 0; at < len(data); at += chunk {
		if l.bitsPerSecond > 0 {
			time.Sleep(time.Duration(float64(at)*wireBitsPerByte/float64(l.bitsPerSecond)*1e9) - time.Since(start))
		}
		if _, err := w.Write(data[at:min(at+chunk, len(data))]); err != nil {
			return err
		}
	}
	return nil
}
