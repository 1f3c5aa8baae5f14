package peers

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

// score adds up one side's answers to the same questions.
type score struct {
	refused int // gangs that the other side placed
	leaves  int // of the gangs that both placed
	evicted int // GPUs
}

// comparison holds both sides' scores, and the numbers of questions behind them.
type comparison struct {
	allot, kueue      score
	fitting, evicting int
}

// qualityCluster has four blocks of eight leaves.
var qualityCluster = topology.Regular{Nodes: 512, Fanout: []int{16, 8}}

// randomGang has one role of 2 to 64 nodes or, one time in five, several roles
// that must each lie in a leaf.
func randomGang(random *rand.Rand) placement.Request {
	r := gang(2+random.IntN(1<<(3+random.IntN(4))-1), random.IntN(4))
	if random.IntN(5) > 0 {
		r.Within = []string{"", "tier-0", "tier-1"}[random.IntN(3)]
		return r
	}
	r.Roles = nil
	for range 2 + random.IntN(4) {
		role := gang(4+random.IntN(9), random.IntN(4)).Roles[0]
		role.Within = "tier-0"
		r.Roles = append(r.Roles, role)
	}
	return r
}

func (c *comparison) comparePlacements(t testing.TB, seed uint64) {
	s, random := newScene(t, qualityCluster, clustertest.Fragment, seed), rand.New(rand.NewPCG(seed, 4))
	for range 100 {
		r := randomGang(random)
		ours, theirs := s.place(t, r), s.kueue.place(r)
		switch {
		case ours == nil && theirs == nil:
			continue
		case ours == nil:
			s.check(t, r, nil, theirs)
			c.allot.refused++
		case theirs == nil:
			s.check(t, r, nil, ours)
			c.kueue.refused++
		default:
			c.allot.leaves += s.check(t, r, nil, ours)
			c.kueue.leaves += s.check(t, r, nil, theirs)
		}
		c.fitting++
	}
}

func (c *comparison) compareVictims(t testing.TB, seed uint64) {
	s, random := newScene(t, topology.Regular{Nodes: 128, Fanout: []int{16, 4}}, clustertest.Fill, seed), rand.New(rand.NewPCG(seed, 5))
	for _, nodes := range []int{1, 2, 4, 8, 12, 24} {
		r := gang(nodes, random.IntN(4))
		if r.Within = "tier-0"; nodes > 16 {
			r.Within = "tier-1"
		}
		gpus := func(victims []placement.Allocation, nodes [][]string) (sum int) {
			s.check(t, r, victims, nodes)
			for _, v := range victims {
				sum += s.cluster.Shape(v).GPUs()
			}
			return sum
		}
		c.allot.evicted += gpus(s.evict(t, r))
		c.kueue.evicted += gpus(s.kueue.evict(t, r))
		c.evicting++
	}
}

func compare(t testing.TB, seeds uint64) (c comparison) {
	for seed := range seeds {
		c.comparePlacements(t, seed)
		c.compareVictims(t, seed)
	}
	assert.LessOrEqual(t, c.allot.refused, c.kueue.refused, "gangs refused although they fit")
	assert.LessOrEqual(t, c.allot.leaves, c.kueue.leaves, "leaves spanned")
	assert.LessOrEqual(t, c.allot.evicted, c.kueue.evicted, "GPUs evicted")
	return c
}

func TestAnswersAreLegalAndNoWorse(t *testing.T) {
	c := compare(t, 3)
	assert.Greater(t, c.fitting, 100)
	t.Logf("%+v", c)
}

// BenchmarkQuality prints the scores as benchmark lines. It times nothing.
func BenchmarkQuality(b *testing.B) {
	c := compare(b, 20)
	report := func(s score) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(c.fitting), "gangs-that-fit")
			b.ReportMetric(float64(s.refused), "gangs-refused")
			b.ReportMetric(float64(s.leaves), "leaves-spanned")
			b.ReportMetric(float64(c.evicting), "evictions")
			b.ReportMetric(float64(s.evicted), "gpus-evicted")
		}
	}
	b.Run("impl=allot", report(c.allot))
	b.Run("impl=kueue", report(c.kueue))
}
