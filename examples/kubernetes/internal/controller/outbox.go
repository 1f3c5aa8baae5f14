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
	writeTimeout = 2 * time.Minute
)

// outbox carries out writes, admissions and evictions before the others.
type outbox struct {
	mu              sync.Mutex
	more            *sync.Cond
	urgent, routine []write
	closed          bool
	working         sync.WaitGroup
}

func newOutbox(ctx context.Context, to cluster, results *inbox, log hclog.Logger) *outbox {
	o := &outbox{}
	o.more = sync.NewCond(&o.mu)
	for range workers {
		o.working.Go(func() {
			for w, ok := o.next(); ok; w, ok = o.next() {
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
		o.more.Signal()
	}
}

func (o *outbox) next() (w write, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; !o.closed; o.more.Wait() {
		for _, queue := range []*[]write{&o.urgent, &o.routine} {
			if len(*queue) > 0 {
				w, (*queue)[0], *queue = (*queue)[0], write{}, (*queue)[1:]
				return w, true
			}
		}
	}
	return w, false
}

// close drops the writes that have not begun, and waits for the others.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.more.Broadcast()
	o.mu.Unlock()
	o.working.Wait()
}
