//go:build linux

package rpc

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"
)

const (
	fastWindow  = 16 << 20
	maxMessage  = 128 << 20
	grpcWorkers = 64
)

type grpcNode struct {
	listener net.Listener
	server   *grpc.Server
	options  []grpc.DialOption
	conns    []*grpc.ClientConn
}

// rawCodec passes bytes as they are, so that gRPC pays for neither protobuf nor a copy.
type rawCodec struct{}

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, length any) error {
	*length.(*int) = data.Len()
	return nil
}

var service = grpc.ServiceDesc{ServiceName: "bench", Methods: []grpc.MethodDesc{{
	MethodName: "Call",
	Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return reply, decode(new(int))
	},
}}}

func listenGRPC(addr string, opts Options) (Node, error) {
	config, err := opts.tlsConfig("h2")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	creds := credentials.NewTLS(config)
	server := []grpc.ServerOption{
		grpc.Creds(creds), grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(maxMessage), grpc.NumStreamWorkers(grpcWorkers),
	}
	n := &grpcNode{listener: listener, options: []grpc.DialOption{
		grpc.WithTransportCredentials(creds), grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{})),
	}}
	if opts.Fast { // Fixed windows also stop the pings with which gRPC sizes them.
		server = append(server, grpc.StaticStreamWindowSize(fastWindow), grpc.StaticConnWindowSize(fastWindow))
		n.options = append(n.options, grpc.WithStaticStreamWindowSize(fastWindow), grpc.WithStaticConnWindowSize(fastWindow))
	}
	n.server = grpc.NewServer(server...)
	n.server.RegisterService(&service, nil)
	go func() { _ = n.server.Serve(listener) }()
	return n, nil
}

func (n *grpcNode) Addr() string { return n.listener.Addr().String() }

func (n *grpcNode) Close() {
	for _, conn := range n.conns {
		_ = conn.Close()
	}
	n.server.Stop()
}

func (n *grpcNode) Dial(_ context.Context, addr string) (Call, error) {
	conn, err := grpc.NewClient("passthrough:///"+addr, n.options...)
	if err != nil {
		return nil, err
	}
	n.conns = append(n.conns, conn)
	return func(ctx context.Context, request []byte) error {
		var length int
		err := conn.Invoke(ctx, "/bench/Call", request, &length)
		return checkReply(reply[:min(length, ReplySize)], err)
	}, nil
}
