//go:build linux

package main

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/allot-sched/allot/bench/net/rpc"
)

const (
	pingsPerSecond = 50
	pingSize       = 64
	topPriority    = 7
)

// serveEcho returns every datagram to its sender, until the process ends.
func serveEcho(addr string) error {
	listener, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	conn := listener.(*net.UDPConn)
	go func() {
		buf := make([]byte, pingSize)
		for {
			n, from, err := conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			_, _ = conn.WriteToUDPAddrPort(buf[:n], from)
		}
	}()
	return rpc.Mark(conn, topPriority)
}

// ping times bare echoes at the top priority, from their planned times as calls are.
func ping(addr string, start time.Time, duration time.Duration, seed uint64) ([]sample, error) {
	conn, err := net.Dial("udp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := rpc.Mark(conn.(*net.UDPConn), topPriority); err != nil {
		return nil, err
	}
	var plan []arrival
	r := rand.New(rand.NewPCG(seed, 0))
	for at := time.Duration(0); at < duration; at += time.Duration(r.ExpFloat64() / pingsPerSecond * float64(time.Second)) {
		plan = append(plan, arrival{at: at, size: pingSize})
	}
	latencies := make([]atomic.Int64, len(plan))
	go func() {
		buf := make([]byte, pingSize)
		for {
			if _, err := conn.Read(buf); err != nil {
				return
			}
			i := binary.BigEndian.Uint32(buf)
			latencies[i].Store(int64(time.Since(start) - plan[i].at))
		}
	}()
	buf := make([]byte, pingSize)
	err = follow(start, plan, func(i int, _ arrival) {
		binary.BigEndian.PutUint32(buf, uint32(i))
		_, _ = conn.Write(buf) // One that is not sent is not answered, and counts as failed.
	})
	time.Sleep(300 * time.Millisecond)
	return collect(plan, latencies), err
}
