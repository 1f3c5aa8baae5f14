package simagent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
)

var errDropped = errors.New("dropped")

// world is a server that follows the protocol's rules, and a network that loses,
// repeats and delays every message, even past restarts of either side.
type world struct {
	t       *testing.T
	agent   *Agent
	pending sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand
	calm   bool
	self   nodeapi.Agent
	outbox *nodeapi.Outbox
	epoch  uint64
	// wants and exits are what the server has stored.
	wants  map[nodeapi.WorkerID]*nodeapi.Want
	exits  map[nodeapi.WorkerID]nodeapi.Exit
	starts map[nodeapi.WorkerID]int
}

// carry delivers a message up to twice, and says whether the sender heard back.
func (w *world) carry(deliver func()) bool {
	w.mu.Lock()
	calm, fate := w.calm, w.random.IntN(10)
	delay, echo := time.Duration(w.random.IntN(300))*time.Millisecond, time.Duration(w.random.IntN(20_000))*time.Millisecond
	w.mu.Unlock()
	if calm {
		deliver()
		return true
	}
	if fate < 4 {
		w.pending.Go(func() { time.Sleep(echo); deliver() })
	}
	if time.Sleep(delay); fate%5 == 0 {
		return false
	}
	deliver()
	time.Sleep(delay)
	return fate%5 != 1
}

type pushes struct {
	nodeapi.Agent
	*world
}

func (p pushes) Order(ctx context.Context, orders nodeapi.Orders) error {
	p.carry(func() {
		p.mu.Lock()
		self := p.self
		p.mu.Unlock()
		_ = self.Order(ctx, orders)
	})
	return nil
}

func (w *world) Close() error { return nil }

func (w *world) Sync(_ context.Context, report nodeapi.Report) (nodeapi.Orders, error) {
	type answer struct {
		orders nodeapi.Orders
		err    error
	}
	answers := make(chan answer, 2)
	if !w.carry(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		newest, err := w.outbox.Accept(nodeapi.Caller{Agent: pushes{world: w}}, report)
		for _, worker := range report.Workers {
			if newest && worker.Exit != nil && w.wants[worker.ID] != nil {
				w.exits[worker.ID] = *worker.Exit
				delete(w.wants, worker.ID)
				w.outbox.Forget(worker.ID)
			}
		}
		answers <- answer{w.outbox.Orders(), err}
	}) {
		return nodeapi.Orders{}, errDropped
	}
	a := <-answers
	return a.orders, a.err
}

func (w *world) restartServer() {
	if w.epoch++; w.outbox != nil {
		w.outbox.Close()
	}
	w.outbox = nodeapi.NewOutbox(w.epoch, time.Second)
	for id, want := range w.wants {
		w.outbox.Want(id, want.Launch)
		if want.Stop != nil {
			w.outbox.Stop(id, *want.Stop)
		}
	}
}

func (w *world) startAgent() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- w.agent.Run(ctx) }()
	return func() { cancel(); assert.NoError(w.t, <-done) }
}

func TestEachWorkerRunsOnceOnAnyNetwork(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runWorld(t, seed) })
		})
	}
}

func runWorld(t *testing.T, seed uint64) {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), wants: map[nodeapi.WorkerID]*nodeapi.Want{},
		exits: map[nodeapi.WorkerID]nodeapi.Exit{}, starts: map[nodeapi.WorkerID]int{},
	}
	// A worker's rank is its GPU, and its attempt its exit code.
	w.agent = New(Config{
		Connect: func(_ context.Context, self nodeapi.Agent) (nodeapi.Link, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.self = self
			return w, nil
		},
		Behave: func(id nodeapi.WorkerID, _ *nodeapi.Launch) Behaviour {
			assert.False(t, slices.ContainsFunc(w.agent.Running(), func(o nodeapi.WorkerID) bool { return o.Rank == id.Rank }), "two workers on a GPU")
			w.mu.Lock()
			defer w.mu.Unlock()
			w.starts[id]++
			return Behaviour{Run: time.Duration(w.random.IntN(5000)) * time.Millisecond, Code: id.Attempt, StopDelay: time.Second}
		},
	})
	w.restartServer()
	stop := w.startAgent()
	var all []nodeapi.WorkerID
	disturbed := map[nodeapi.WorkerID]bool{}
	for step := range 300 {
		time.Sleep(400 * time.Millisecond)
		w.mu.Lock()
		action := w.random.IntN(20)
		switch {
		case action < 12 || len(all) == 0:
			id := nodeapi.WorkerID{Job: strconv.Itoa(step), Attempt: step % 100, Rank: w.random.IntN(8)}
			all, w.wants[id] = append(all, id), &nodeapi.Want{Launch: &nodeapi.Launch{GPUs: []int{id.Rank}}}
			w.outbox.Want(id, w.wants[id].Launch)
		case action < 16:
			if id := all[max(0, len(all)-1-w.random.IntN(6))]; w.wants[id] != nil && action < 15 {
				disturbed[id], w.wants[id].Stop = true, &nodeapi.Stop{Grace: time.Minute}
				w.outbox.Stop(id, *w.wants[id].Stop)
			} else if w.wants[id] != nil { // Given up for lost.
				disturbed[id] = true
				delete(w.wants, id)
				w.outbox.Forget(id)
			}
		case action == 16:
			w.restartServer()
		}
		w.outbox.Flush()
		w.mu.Unlock()
		if action == 17 {
			stop()
			stop = w.startAgent()
		}
	}
	w.mu.Lock()
	w.calm = true
	w.mu.Unlock()
	time.Sleep(5 * time.Minute)
	stop()
	w.pending.Wait()

	require.Empty(t, w.wants)
	require.Empty(t, w.agent.workers)
	for _, id := range all {
		require.LessOrEqual(t, w.starts[id], 1, id)
		if !disturbed[id] {
			require.Equal(t, 1, w.starts[id], id)
			require.Equal(t, nodeapi.Exit{Ending: nodeapi.Exited, Code: id.Attempt}, w.exits[id], id)
		}
	}
}

func TestByCommand(t *testing.T) {
	for command, want := range map[string]Behaviour{
		"sleep 1.5": {Run: 1500 * time.Millisecond}, "sleep infinity": {Run: Forever}, "sleep nan": {Code: 1}, "false": {Code: 1}, "train": {},
	} {
		assert.Equal(t, want, ByCommand(nodeapi.WorkerID{}, &nodeapi.Launch{Command: strings.Fields(command)}), command)
	}
}
