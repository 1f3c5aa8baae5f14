package server

import (
	"context"
	"sync"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/state"
)

// mirror is a second set of engines that follows the durable records, so that
// long questions and snapshots never hold up the loop.
type mirror struct {
	// inbox is all that the loop touches.
	inbox   sync.Mutex
	backlog []state.Records
	view    *state.View // The state after the backlog.

	mu      sync.Mutex
	frozen  state.Frozen // Until first use.
	engines state.Engines
	err     error
}

func newMirror(frozen state.Frozen) *mirror { return &mirror{frozen: frozen} }

func (m *mirror) add(records state.Records, after *state.View) {
	m.inbox.Lock()
	defer m.inbox.Unlock()
	if m.view = after; records.Len() > 0 {
		m.backlog = append(m.backlog, records)
	}
}

// use calls f with engines that are in the state of the latest view.
func (m *mirror) use(f func(state.Engines, *state.View)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inbox.Lock()
	backlog, view := m.backlog, m.view
	m.backlog = nil
	m.inbox.Unlock()

	if m.frozen != nil {
		m.engines, m.err = m.frozen.Thaw()
		m.frozen = nil
	}
	for _, records := range backlog {
		if m.err == nil {
			m.err = m.engines.Follow(records)
		}
	}
	for _, e := range m.engines {
		if m.err == nil {
			m.err = e.Advance(view.Now)
		}
	}
	if m.err == nil {
		f(m.engines, view)
	}
	return m.err
}

// keepUp bounds the backlog while nobody asks.
func (m *mirror) keepUp(ctx context.Context) {
	for sleep(ctx, 5*time.Second) {
		_ = m.use(func(state.Engines, *state.View) {}) // The next user gets the error.
	}
}
