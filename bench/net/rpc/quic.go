//go:build linux

package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

type quicNode struct {
	transport *quic.Transport
	tls       *tls.Config
	config    *quic.Config
}

func listenQUIC(addr string, opts Options) (Node, error) {
	config, err := opts.tlsConfig("bench")
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenPacket("udp", addr)
	if err != nil {
		return nil, err
	}
	n := &quicNode{&quic.Transport{Conn: conn}, config, &quic.Config{MaxIncomingStreams: 1 << 16, KeepAlivePeriod: 5 * time.Second}}
	if opts.Fast {
		n.config.InitialStreamReceiveWindow, n.config.MaxStreamReceiveWindow = fastWindow, fastWindow
		n.config.InitialConnectionReceiveWindow, n.config.MaxConnectionReceiveWindow = 2*fastWindow, 2*fastWindow
	}
	listener, err := n.transport.Listen(config, n.config)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept(context.Background())
			if err != nil {
				return
			}
			go serveQUIC(conn)
		}
	}()
	return n, nil
}

var scratch = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func serveQUIC(conn *quic.Conn) {
	for {
		stream, err := conn.AcceptStream(context.Background())
		if err != nil {
			return
		}
		go func() {
			defer stream.Close()
			buf := scratch.Get().(*[256 << 10]byte)
			defer scratch.Put(buf)
			var err error
			for err == nil {
				_, err = stream.Read(buf[:])
			}
			if errors.Is(err, io.EOF) {
				_, _ = stream.Write(reply)
			}
		}()
	}
}

func (n *quicNode) Addr() string { return n.transport.Conn.LocalAddr().String() }
func (n *quicNode) Close()       { _, _ = n.transport.Close(), n.transport.Conn.Close() }

func (n *quicNode) Dial(ctx context.Context, addr string) (Call, error) {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return nil, err
	}
	conn, err := n.transport.Dial(ctx, to, n.tls, n.config)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, request []byte) error {
		stream, err := conn.OpenStreamSync(ctx)
		if err != nil {
			return err
		}
		if _, err := stream.Write(request); err != nil {
			return err
		}
		if err := stream.Close(); err != nil {
			return err
		}
		return checkReply(io.ReadAll(stream))
	}, nil
}
