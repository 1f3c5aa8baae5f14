package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/allot-sched/allot/transport"
)

const (
	maxGradient = 64 << 20
	// stageTime stands for the computing between two barriers.
	stageTime = 5 * time.Millisecond
)

// handler answers a request. An empty one is a worker arriving at a barrier; any other is a gradient.
type handler func(ctx context.Context, request []byte) error

// link is one worker's end of a network.
type link interface {
	addr() string
	call(ctx context.Context, to transport.Peer, request []byte) error
	close(ctx context.Context)
}

type listenFunc func(addr string, id *transport.Identity, bitsPerSecond int64, h handler) (link, error)

// barrier holds those who arrive until all have.
type barrier struct {
	mu      sync.Mutex
	size    int
	arrived int
	release chan struct{}
}

func (b *barrier) handle(ctx context.Context, request []byte) error {
	if len(request) > 0 {
		return nil // A real worker would add the gradient to its own.
	}
	b.mu.Lock()
	release := b.release
	if b.arrived++; b.arrived == b.size {
		close(release)
		b.arrived, b.release = 0, make(chan struct{})
	}
	b.mu.Unlock()
	select {
	case <-release:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type timings struct{ steps, barriers []time.Duration }

// train runs this process's workers: all of them, or with -hosts, one.
func train(ctx context.Context, o *options, listen listenFunc) (all timings, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ids, err := loadIdentities(o)
	if err != nil {
		return all, err
	}
	peers, links := make([]transport.Peer, o.workers), map[int]link{}
	for rank := range peers {
		peers[rank] = transport.Peer{Addr: "127.0.0.1:0", Name: workerName(rank)}
		if o.hosts != nil {
			peers[rank].Addr = o.hosts[rank]
		}
		if ids[rank] == nil {
			continue
		}
		b := &barrier{size: o.workers, release: make(chan struct{})}
		if links[rank], err = listen(peers[rank].Addr, ids[rank], o.mbit*1e6, b.handle); err != nil {
			return all, err
		}
		defer links[rank].close(ctx)
		peers[rank].Addr = links[rank].addr()
	}

	var mu sync.Mutex
	var workers sync.WaitGroup
	for rank, l := range links {
		workers.Go(func() {
			times, err := work(ctx, o, l, peers[0], peers[(rank+1)%len(peers)])
			if err != nil {
				fail(err)
			}
			mu.Lock()
			defer mu.Unlock()
			all.steps, all.barriers = append(all.steps, times.steps...), append(all.barriers, times.barriers...)
		})
	}
	workers.Wait()
	return all, context.Cause(ctx)
}

// work is one worker's loop. The first worker hosts the barrier.
func work(ctx context.Context, o *options, l link, first, next transport.Peer) (times timings, err error) {
	gradient := make([]byte, o.gradient)
	meet := func() error { return l.call(ctx, first, nil) }
	if err := meet(); err != nil {
		return times, err
	}
	for range o.steps {
		start, sent := time.Now(), make(chan error, 1)
		go func() { sent <- l.call(ctx, next, gradient) }()
		for range o.barriers {
			time.Sleep(stageTime)
			arrived := time.Now()
			if err := meet(); err != nil {
				return times, err
			}
			times.barriers = append(times.barriers, time.Since(arrived))
		}
		if err := errors.Join(<-sent, meet()); err != nil {
			return times, err
		}
		times.steps = append(times.steps, time.Since(start))
	}
	return times, nil
}
