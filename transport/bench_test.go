package transport

import (
	"context"
	"fmt"
	"testing"
)

func benchPair(b *testing.B, mtu int) (*Endpoint, Peer) {
	server := open(b, "server", Config{MTU: mtu, Handler: func(_ context.Context, req *Request) ([]byte, error) {
		req.Recycle()
		return req.Body[:min(len(req.Body), 64)], nil
	}})
	client := open(b, "client", Config{MTU: mtu})
	if _, err := client.Call(b.Context(), peerOf(server), nil); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	return client, peerOf(server)
}

func BenchmarkRoundTrip(b *testing.B) {
	client, server := benchPair(b, 0)
	request, buf := make([]byte, 64), make([]byte, 64)
	for b.Loop() {
		if _, err := client.CallInto(b.Context(), server, request, buf); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkConcurrentCalls(b *testing.B) {
	client, server := benchPair(b, 0)
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		request, buf := make([]byte, 64), make([]byte, 64)
		for pb.Next() {
			if _, err := client.CallInto(b.Context(), server, request, buf); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func BenchmarkBulk(b *testing.B) {
	for _, mtu := range []int{1500, 9000, 65535} {
		b.Run(fmt.Sprint("mtu=", mtu), func(b *testing.B) {
			client, server := benchPair(b, mtu)
			request := make([]byte, 16<<20)
			b.SetBytes(int64(len(request)))
			for b.Loop() {
				if _, err := client.Call(b.Context(), server, request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
