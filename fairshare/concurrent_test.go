package fairshare_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/stretchr/testify/assert"
)

// Run this with -race too.
func TestReportAndViewFromOtherGoroutines(t *testing.T) {
	const senders, reports = 4, 20_000
	p := newPool(t, 64, "a", "a/x", "a/y", "b")
	a, x, y := p.group("a"), p.group("a/x"), p.group("a/y")
	p.Publish()

	var sending atomic.Int32
	var others sync.WaitGroup
	sending.Store(senders)
	for i := range senders {
		others.Go(func() {
			defer sending.Add(-1)
			for range reports {
				assert.NoError(t, p.Report([]fairshare.Group{x, y}[i%2], 1, -time.Second, time.Second))
				if v := p.View(); v.Standing(a).Usage != v.Standing(x).Usage+v.Standing(y).Usage {
					t.Error("a view shows half a change")
					return
				}
			}
		})
	}
	for sending.Load() > 0 {
		p.Advance(min(p.Now()+time.Minute, day))
		p.must(p.Settle(p.start("a/x", 1, hour), p.Now()))
		temporary := p.add("b/temporary", 1)
		p.Publish()
		p.must(p.Remove(temporary))
		runtime.Gosched()
	}
	others.Wait()
	p.Advance(p.Now())
	assert.Equal(t, amount(senders*reports, 2*time.Second), p.Standing(a).Usage)
}

func TestReportsWaitForAdvance(t *testing.T) {
	p := newPool(t, 64, "a")
	a := p.group("a")
	burst := func() {
		for range 10_000 {
			p.must(p.Report(a, 1, 0, time.Second))
		}
	}
	burst()
	assert.Zero(t, p.Standing(a).Usage)
	p.Advance(0)
	assert.Equal(t, amount(10_000, time.Second), p.Standing(a).Usage)
	assert.Zero(t, testing.AllocsPerRun(1, func() { burst(); p.Advance(0) }), "the same burst again has room")
}

func TestViewNeverChanges(t *testing.T) {
	p := newPool(t, 64)
	leaves := p.addTree(100)
	p.Publish()
	view, was := p.View(), standings(p.Ledger)

	p.start(p.Path(leaves[99]), 8, hour)
	assert.Same(t, view, p.View())
	p.Publish()
	assert.Equal(t, amount(8, hour), p.View().Standing(leaves[99]).Usage)
	assert.True(t, p.View().Leads(leaves[0], leaves[99], 25))
	p.must(p.Move(leaves[0], "moved"))
	p.must(p.SetCapacity(8))
	p.Advance(day)
	p.Publish()

	assert.Equal(t, day, p.View().Now())
	assert.EqualValues(t, 64, view.Capacity())
	for path, want := range was {
		g, _ := view.Lookup(path)
		assert.Equal(t, want, view.Standing(g))
	}
}
