package server

import (
	"cmp"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/state"
)

const (
	// A reader that falls behind by more than keptEvents, or eventLife, may get a
	// reset.
	keptEvents = 1 << 15
	eventLife  = 5 * time.Minute
	keepAlive  = 15 * time.Second
	// eventPause lets events gather on a busy server.
	eventPause = 20 * time.Millisecond
)

// eventLog is a term's recent events. The loop appends, and readers take no lock.
type eventLog struct {
	epoch uint64
	tail  atomic.Pointer[eventTail]
}

// eventTail holds the events up to the one numbered last. Their ids are made when
// they are sent.
type eventTail struct {
	events []event
	last   uint64
	// outdated is closed once there is a later tail.
	outdated chan struct{}
}

type event struct {
	at                time.Duration
	kind              api.EventKind
	job               state.ID
	pool, name, state string
}

func newEventLog(epoch uint64) *eventLog {
	log := &eventLog{epoch: epoch}
	log.tail.Store(&eventTail{outdated: make(chan struct{})})
	return log
}

func (log *eventLog) add(v *state.View, b state.Batch) {
	old := log.tail.Load()
	events := old.events[max(0, len(old.events)-keptEvents):]
	for len(events) > 0 && v.Now-events[0].at > eventLife {
		events = events[1:]
	}
	before := len(events)
	for _, c := range b.Jobs {
		if c.Old == nil || c.Old.State != c.New.State || c.Old.Pool != c.New.Pool {
			events = append(events, event{at: v.Now, kind: api.EventJob, job: c.New.ID, pool: c.New.Pool, state: string(c.New.State)})
		}
	}
	seen := map[api.Event]bool{}
	for _, e := range b.Events() {
		if seen[e] {
			continue
		}
		seen[e] = true
		if n, ok := v.Nodes.Get(e.Name); e.Kind == api.EventNode && !ok {
			e.State = "removed"
		} else if e.Kind == api.EventNode {
			current, _ := nodeState(v, n)
			if e.State = string(current); n.Machine != nil {
				e.Pool = n.Machine.Pool
			}
		}
		events = append(events, event{at: v.Now, kind: e.Kind, pool: e.Pool, name: e.Name, state: e.State})
	}
	if len(events) > before {
		log.tail.Store(&eventTail{events, old.last + uint64(len(events)-before), make(chan struct{})})
		close(old.outdated)
	}
}

func streamEvents(c *call) error {
	ctx, done := c.waiting()
	defer done()
	var epoch, sent uint64
	_, err := fmt.Sscanf(cmp.Or(c.r.Header.Get("Last-Event-ID"), c.query.Get("after")), "%d-%d", &epoch, &sent)
	resumes := err == nil && epoch == c.events.epoch
	c.begin(http.StatusOK, "text/event-stream")
	for {
		tail, text := c.events.tail.Load(), []byte(nil)
		put := func(e api.Event) {
			e.ID = fmt.Sprintf("%d-%d", c.events.epoch, sent)
			text = fmt.Appendf(text, "id: %s\ndata: %s\n\n", e.ID, encode(&e))
		}
		if !resumes || sent > tail.last || tail.last-sent > uint64(len(tail.events)) {
			sent, resumes = tail.last, true
			put(api.Event{Time: c.view.Date(c.view.Now), Kind: api.EventReset})
		}
		for _, e := range tail.events[len(tail.events)-int(tail.last-sent):] {
			if sent++; e.kind == api.EventJob {
				e.name = e.job.String()
			}
			put(api.Event{Time: c.view.Date(e.at), Kind: e.kind, Pool: e.pool, Name: e.name, State: e.state})
		}
		if text == nil {
			text = []byte(":\n\n")
		}
		if _, err := c.Write(text); err != nil {
			return nil // The client has gone.
		}
		sleep(ctx, eventPause)
		select {
		case <-tail.outdated:
		case <-time.After(keepAlive):
		case <-ctx.Done():
		}
		if c.refresh(ctx) != nil {
			return nil
		}
	}
}
