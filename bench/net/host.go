//go:build linux

package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/allot-sched/allot/bench/net/rpc"
	"github.com/allot-sched/allot/transport"
)

// grace is how long after the last arrival a call may still end.
const grace = 10 * time.Second

// order tells a host to take the next step.
type order struct {
	Scenario    scenario
	Transport   string
	Host, Port  int
	Credentials rpc.Credentials
	Start       time.Time
}

// result answers an order. Only the last step's has samples.
type result struct{ Calls, Pings []sample }

type host struct {
	order
	node  rpc.Node
	calls [hosts + 1]rpc.Call
	plan  []arrival
}

var steps = []func(*host) (result, error){(*host).listen, (*host).warmUp, (*host).load}

// payload is what every request is cut from.
var payload = make([]byte, longSize)

func address(host, port int) string { return fmt.Sprintf("10.77.0.%d:%d", host, port) }

func runHost(in io.Reader, out io.Writer) error {
	var h host
	orders, results := gob.NewDecoder(in), gob.NewEncoder(out)
	for _, step := range steps {
		if err := orders.Decode(&h.order); err != nil {
			return err
		}
		r, err := step(&h)
		if err != nil {
			return err
		}
		if err := results.Encode(r); err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, in) // Serve until every host has finished.
	if node, ok := h.node.(interface{ Stats() transport.Stats }); ok {
		s := node.Stats()
		fmt.Fprintf(os.Stderr, "%s, host %d: link rate %d Mbit/s, %d bytes resent, %d back-offs\n",
			h.Transport, h.Host, s.LinkRate/1e6, s.BytesResent, s.Backoffs)
	}
	return err
}

func (h *host) listen() (_ result, err error) {
	h.plan = h.Scenario.arrivals(h.Host)
	h.node, err = rpc.Listen(h.Transport, address(h.Host, h.Port), rpc.Options{Credentials: h.Credentials, LinkRate: int64(h.Scenario.Mbit) * 1e6})
	if err != nil {
		return result{}, err
	}
	return result{}, serveEcho(address(h.Host, h.Port+1))
}

// warmUp makes the connections, and lets each see one short and one long call.
func (h *host) warmUp() (_ result, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, to := range h.Scenario.targets(h.Host) {
		if h.calls[to], err = h.node.Dial(ctx, address(to, h.Port)); err != nil {
			return result{}, err
		}
		if err := errors.Join(h.calls[to](ctx, payload[:shortMax]), h.calls[to](ctx, payload)); err != nil {
			return result{}, err
		}
	}
	return result{}, nil
}

// load makes each call at its planned time, however the earlier ones fare.
func (h *host) load() (r result, err error) {
	start := time.Now().Add(time.Until(h.Start))
	var pingErr error
	var running sync.WaitGroup
	pinged := make(chan struct{})
	go func() {
		defer close(pinged)
		if to := h.Scenario.targets(h.Host); h.Transport == "allot" && len(to) > 0 {
			r.Pings, pingErr = ping(address(to[(h.Host-1)%len(to)], h.Port+1), start, h.Scenario.Duration, uint64(h.Host))
		}
	}()
	latencies := make([]atomic.Int64, len(h.plan))
	err = follow(start, h.plan, func(i int, a arrival) {
		running.Go(func() {
			if h.calls[a.to](context.Background(), payload[:a.size]) == nil {
				latencies[i].Store(int64(time.Since(start) - a.at))
			}
		})
	})
	ended := make(chan struct{})
	go func() { running.Wait(); close(ended) }()
	select {
	case <-ended:
	case <-time.After(grace):
	}
	<-pinged
	r.Calls = collect(h.plan, latencies)
	return r, errors.Join(err, pingErr)
}

// collect pairs arrivals with their latencies, of which zero means no reply.
func collect(plan []arrival, latencies []atomic.Int64) []sample {
	samples := make([]sample, len(plan))
	for i, a := range plan {
		samples[i] = sample{a.size, -1}
		if latency := latencies[i].Load(); latency > 0 {
			samples[i].Latency = time.Duration(latency)
		}
	}
	return samples
}
