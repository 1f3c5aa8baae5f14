package fairshare_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/allot-sched/allot/fairshare"
)

// A busyPool has a week of usage behind it, and one open run for each node.
type busyPool struct {
	pool
	leaves []fairshare.Group
	picks  [1 << 12]fairshare.Group // Leaves in a random order.
}

func newBusyPool(tb testing.TB, config fairshare.Config, nodes, groups int) *busyPool {
	rng := rand.New(rand.NewPCG(1, 1))
	p := &busyPool{pool: newPoolAt(tb, config, -week, 8*int64(nodes))}
	p.leaves = p.addTree(groups)
	p.Advance(0)
	for i := range p.picks {
		p.picks[i] = p.leaves[rng.IntN(groups)]
	}
	for i := range 20 * nodes {
		g, start := p.leaves[rng.IntN(groups)], -time.Duration(rng.Int64N(int64(week)))
		if i < nodes {
			_, err := p.Start(g, 1, start, hour)
			p.must(err)
		} else {
			p.must(p.Report(g, 8, start, min(start+time.Duration(rng.Int64N(int64(16*hour))), 0)))
		}
	}
	p.Advance(time.Minute)
	p.Publish()
	return p
}

func (p *busyPool) pick(i int) fairshare.Group { return p.picks[i%len(p.picks)] }

// charge starts a run and settles it a little later, which is two charges.
func (p *busyPool) charge(g fairshare.Group) {
	receipt, err := p.Start(g, 8, p.Now(), hour)
	p.must(err)
	p.must(p.Settle(receipt, p.Now()+time.Second))
}

func (p *busyPool) fullLine() *fairshare.Line {
	line := p.NewLine()
	for _, g := range p.leaves {
		line.Add(g)
	}
	return line
}

func eachSize(b *testing.B, config fairshare.Config, run func(*testing.B, *busyPool)) {
	for _, size := range [][2]int{{128, 100}, {1024, 1000}, {12800, 10000}} {
		b.Run(fmt.Sprintf("nodes=%d/groups=%d", size[0], size[1]), func(b *testing.B) {
			b.ReportAllocs()
			run(b, newBusyPool(b, config, size[0], size[1]))
		})
	}
}

func BenchmarkCompare(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for i := 0; b.Loop(); i++ {
			p.Compare(p.pick(i), p.pick(i+1))
		}
	})
}

func BenchmarkLeads(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for i := 0; b.Loop(); i++ {
			p.Leads(p.pick(i), p.pick(i+1), 25)
		}
	})
}

func BenchmarkStanding(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for i := 0; b.Loop(); i++ {
			p.Standing(p.pick(i))
		}
	})
}

func BenchmarkStartSettle(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for i := 0; b.Loop(); i++ {
			p.charge(p.pick(i))
		}
	})
}

// Each report is also booked, in batches of 100.
func BenchmarkReport(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for i := 0; b.Loop(); i++ {
			p.must(p.Report(p.pick(i), 1, 0, time.Second))
			if i%100 == 0 {
				p.Advance(p.Now())
			}
		}
	})
}

// The first of all groups is found, and charged twice.
func BenchmarkLineFirst(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		line := p.fullLine()
		for b.Loop() {
			g, _ := line.First()
			p.charge(g)
		}
	})
}

// The window moves, and every group is ranked again. The pool is put back
// before its history runs out.
func BenchmarkStep(b *testing.B) {
	for _, halfLife := range []time.Duration{0, day} {
		b.Run(fmt.Sprint("halflife=", halfLife), func(b *testing.B) {
			eachSize(b, fairshare.Config{Window: week, HalfLife: halfLife}, func(b *testing.B, p *busyPool) {
				l := p.Clone()
				for b.Loop() {
					if l.Now() > 6*day {
						b.StopTimer()
						l = p.Clone()
						b.StartTimer()
					}
					l.Advance(l.NextStep())
					l.Standing(p.pick(0))
				}
			})
		})
	}
}

func BenchmarkPublish(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for i := 0; b.Loop(); i++ {
			p.charge(p.pick(i))
			p.Publish()
		}
	})
}

// Readers take the latest view and compare two groups, on all processors but
// one. That one is idle, or charges and publishes 1,000 times a second, or does
// so without a pause.
func BenchmarkViewRead(b *testing.B) {
	for _, writer := range []string{"none", "paced", "busy"} {
		b.Run("writer="+writer, func(b *testing.B) {
			eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
				var stop atomic.Bool
				var writing, reading sync.WaitGroup
				b.ResetTimer()
				writing.Go(func() {
					for i := 0; writer != "none" && !stop.Load(); i++ {
						p.charge(p.pick(i))
						p.Publish()
						if writer == "paced" {
							time.Sleep(time.Millisecond)
						}
					}
				})
				for range max(runtime.GOMAXPROCS(0)-1, 1) {
					reading.Go(func() {
						for i := range b.N {
							p.View().Compare(p.pick(i), p.pick(i+1))
						}
					})
				}
				reading.Wait()
				stop.Store(true)
				writing.Wait()
			})
		})
	}
}

// A flat tree is the worst case: every group added changes every share.
func BenchmarkSetUp(b *testing.B) {
	for _, groups := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint("groups=", groups), func(b *testing.B) {
			for b.Loop() {
				p := newPool(b, 0)
				for i := range groups {
					p.add(fmt.Sprint("user", i), 1)
					p.must(p.SetCapacity(int64(8 * i)))
				}
				p.Advance(time.Second)
				p.Publish()
			}
		})
	}
}

func BenchmarkSort(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		groups := slices.Clone(p.leaves)
		for b.Loop() {
			copy(groups, p.leaves)
			slices.SortFunc(groups, p.Compare)
		}
	})
}

func BenchmarkWriteTo(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		for b.Loop() {
			_, err := p.WriteTo(io.Discard)
			p.must(err)
		}
	})
}

// It also reports the size of the snapshot, and the memory of the ledger read.
func BenchmarkRead(b *testing.B) {
	eachSize(b, fairshare.Config{}, func(b *testing.B, p *busyPool) {
		data := snapshot(b, p.Ledger)
		for b.Loop() {
			_, err := fairshare.Restore(bytes.NewReader(data))
			p.must(err)
		}
		before := liveBytes()
		l := restore(b, data)
		b.ReportMetric(float64(liveBytes()-before), "live-B")
		b.ReportMetric(float64(len(data)), "snapshot-B")
		runtime.KeepAlive(l)
		runtime.KeepAlive(data)
		runtime.KeepAlive(p)
	})
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
