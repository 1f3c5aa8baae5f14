package controller

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	workers      = 16
	routineLimit = 4 // So few wait at the rate limit ahead of an admission.
	writeTimeout = 2 * time.Minute
	closeTimeout = 10 * time.Second // Leaves a pod that is stopped the time to save its books.
)

// outbox carries out writes, admissions and evictions before the others.
type outbox struct {
	mu              sync.Mutex
	more            *sync.Cond
	urgent, routine []write
	closed          bool
	working         sync.WaitGroup
	abandon         context.CancelFunc
}

func newOutbox(ctx context.Context, to cluster, results *inbox, log hclog.Logger) *outbox {
	o := &outbox{}
	ctx, o.abandon = context.WithCancel(ctx)
	o.more = sync.NewCond(&o.mu)
	for i := range workers {
		queues := []*[]write{&o.urgent}
		if i < routineLimit {
			queues = append(queues, &o.routine)
		}
		o.working.Go(func() {
			for w, ok := o.next(queues); ok; w, ok = o.next(queues) {
				limited, cancel := context.WithTimeout(ctx, writeTimeout)
				err := w.do(limited, to)
				cancel()
				if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
					log.Warn("a write failed", "error", err)
				}
				if w.done != nil {
					results.put(func() { results.results = append(results.results, func() { w.done(err) }) })
				}
			}
		})
	}
	return o
}

func (o *outbox) add(writes []write) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, w := range writes {
		if w.urgent {
			o.urgent = append(o.urgent, w)
		} else {
			o.routine = append(o.routine, w)
		}
	}
	if len(writes) > 0 {
		o.more.Broadcast()
	}
}

func (o *outbox) next(queues []*[]write) (w write, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; !o.closed; o.more.Wait() {
		for _, queue := range queues {
			if len(*queue) > 0 {
				w, (*queue)[0], *queue = (*queue)[0], write{}, (*queue)[1:]
				return w, true
			}
		}
	}
	return w, false
}

// close drops the writes that have not begun, and waits a while for the others.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.more.Broadcast()
	o.mu.Unlock()
	defer o.abandon()
	defer time.AfterFunc(closeTimeout, o.abandon).Stop()
	o.working.Wait()
}
