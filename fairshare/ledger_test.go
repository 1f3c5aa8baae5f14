package fairshare_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConfig(t *testing.T) {
	type config = fairshare.Config
	const step = 5 * time.Minute
	for given, want := range map[config]config{
		{}:                                {Window: week, Step: step},
		{HalfLife: day}:                   {Window: 10 * day, Step: step, HalfLife: day},
		{Window: week, HalfLife: hour}:    {Window: 20 * hour, Step: step, HalfLife: hour},
		{Window: hour, HalfLife: 2 * day}: {Window: hour, Step: step, HalfLife: 2 * day},
	} {
		assert.Equal(t, want, newPoolAt(t, given, 0, 0).Config())
	}
	for given, want := range map[config]string{
		{Step: time.Microsecond}:  "step 1µs is not a whole number of milliseconds",
		{Step: -time.Second}:      "step -1s",
		{Step: time.Second}:       "window 168h0m0s is more than 65536 steps of 1s",
		{Window: 7 * time.Minute}: "window 7m0s is not a multiple of the step, 5m0s",
		{Window: -week}:           "window -168h0m0s is negative",
		{HalfLife: time.Minute}:   "half-life 1m0s is not a multiple",
	} {
		_, err := fairshare.New(given, 0)
		assert.ErrorContains(t, err, want)
	}
}

func TestMistakesAreErrorsAndChangeNothing(t *testing.T) {
	p := newPool(t, 8, "a", "a/x", "b", "gone")
	a, gone, open := p.group("a"), p.group("gone"), p.start("b", 1, hour)
	p.must(p.Remove(gone))
	before := snapshot(t, p.Ledger)

	add := func(path string, share float64) error { _, err := p.Add(path, share); return err }
	start := func(g fairshare.Group, units int64, at, protected time.Duration) error {
		_, err := p.Start(g, units, at, protected)
		return err
	}
	for _, path := range []string{"", "/a", "a/", "a//x"} {
		assert.ErrorContains(t, add(path, 1), "empty name")
	}
	for _, share := range []float64{-1, math.NaN(), math.Inf(1)} {
		assert.ErrorContains(t, add("c", share), `of "c" is not a finite number`)
		assert.ErrorContains(t, p.SetShare(a, share), `of "a" is not a finite number`)
	}
	for _, g := range []fairshare.Group{gone, {}} {
		for _, err := range []error{p.SetShare(g, 1), p.Move(g, "c"), p.Remove(g), start(g, 1, 0, 0)} {
			assert.ErrorIs(t, err, fairshare.ErrUnknownGroup)
		}
	}
	assert.ErrorIs(t, add("a/x", 1), fairshare.ErrDuplicateGroup)
	assert.ErrorIs(t, p.Move(a, "b"), fairshare.ErrDuplicateGroup)
	assert.ErrorIs(t, add("c/x", 1), fairshare.ErrUnknownGroup)
	assert.ErrorIs(t, p.Report(fairshare.Group{}, 1, 0, hour), fairshare.ErrUnknownGroup)
	for want, err := range map[string]error{
		"is longer than 4096 bytes": add(strings.Repeat("x", 5000), 1),
		"would make a path longer":  p.Move(a, strings.Repeat("x", 4095)),
		"into itself":               p.Move(a, "a/x/y"),
		"capacity -1":               p.SetCapacity(-1),
		"capacity 9223372":          p.SetCapacity(math.MaxInt64),
		"holds -1 units":            start(a, -1, 0, 0),
		"protected for -1h":         start(a, 1, 0, -hour),
		"call Advance first":        start(a, 1, hour, 0),
		"units are more than":       start(a, math.MaxInt64, 0, 0),
		"limit of 2^62":             p.Report(a, 1<<32, math.MinInt64, math.MaxInt64),
		"usage ends at 0s, before":  p.Report(a, 1, hour, 0),
		"ends at -1h0m0s, before":   p.Settle(open, -hour),
		"receipt 2 was not issued":  p.Settle(open+1, 0),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.False(t, p.Advance(-day))
	assert.True(t, slices.Equal(before, snapshot(t, p.Ledger)))
}

func TestStaleHandleNamesNoOtherGroup(t *testing.T) {
	p := newPool(t, 8, "a", "a/x")
	old, line := p.group("a/x"), p.NewLine()
	line.Add(old)
	p.must(p.Remove(old))
	again := p.add("a/x", 2)
	p.Publish()

	assert.Equal(t, old.Index(), again.Index())
	assert.Zero(t, p.Standing(old))
	assert.Zero(t, p.View().Standing(old))
	assert.Empty(t, p.Path(old)+p.View().Path(old))
	assert.False(t, p.IsLeaf(old))
	assert.Positive(t, p.Compare(old, again))
	assert.Negative(t, p.Compare(again, old))
	assert.Zero(t, p.Compare(old, old))
	assert.False(t, p.Leads(again, old, 0))
	line.Add(old)
	assert.Zero(t, line.Len())

	parent, ok := p.Parent(again)
	assert.True(t, ok)
	assert.Equal(t, "a", p.View().Path(parent))
	assert.Positive(t, p.Standing(again).Share)
	assert.True(t, p.IsLeaf(again))
	assert.False(t, p.IsLeaf(parent))
	_, ok = p.Parent(parent)
	assert.False(t, ok)
}

func TestProtectionIsChargedThenRefunded(t *testing.T) {
	p := newPool(t, 8, "a")
	short, failed, long := p.start("a", 1, 8*hour), p.start("a", 2, 8*hour), p.start("a", 4, hour)
	assert.Equal(t, amount(28, hour), p.standing("a").Usage)

	p.Advance(2*hour + time.Minute)
	assert.Equal(t, amount(32, hour), p.standing("a").Usage, "the long run has accrued up to the last step")
	for range 2 {
		p.must(p.Settle(short, p.Now()))
		p.must(p.Settle(failed, 0))
		p.must(p.Settle(long, p.Now()))
		assert.Equal(t, amount(5, p.Now()), p.standing("a").Usage)
	}
}

func TestNewShareEarnsFromThenOn(t *testing.T) {
	p := newPool(t, 12, "a", "b")
	p.Advance(10*day + time.Minute)
	p.must(p.SetShare(p.group("a"), 3))
	p.Advance(11 * day)
	s := p.standing("a")
	assert.Equal(t, amount(6, 6*day+time.Minute)+amount(9, day-time.Minute), s.Entitlement)
	assert.Equal(t, amount(9, week), s.Budget)
}

func TestRemovedGroupsPayThroughTheirParent(t *testing.T) {
	p := newPool(t, 8, "a", "a/x", "a/x/deep", "b")
	deep := p.group("a/x/deep")
	run := p.start("a/x/deep", 1, hour)
	p.must(p.Report(deep, 2, -hour, 0))
	p.must(p.Remove(p.group("a/x")))
	p.add("b/takes-an-index", 1)
	p.must(p.Report(deep, 4, -hour, 0))
	p.Advance(0)
	p.add("b/takes-the-other", 1)
	p.Advance(3 * hour)
	p.must(p.Settle(run, p.Now()))
	assert.Equal(t, amount(3+2+4, hour), p.standing("a").Usage)
	assert.Zero(t, p.standing("b").Usage)
}

func TestRankingWithoutCapacityOrShares(t *testing.T) {
	p := newPool(t, 0, "small")
	p.add("large", 10)
	p.add("none", 0)
	p.add("nothing", 0)
	p.start("small", 1, hour)
	p.start("large", 5, hour)
	p.start("none", 1, hour)
	assert.Equal(t, []string{"large", "small", "nothing", "none"}, p.order("none", "nothing", "small", "large"))
	assert.True(t, p.leads("small", "nothing"))
	assert.False(t, p.leads("nothing", "none"))
	assert.Equal(t, fairshare.Standing{Ratio: 1e6}, p.standing("nothing"))
}

func TestNewPoolCountsEightHours(t *testing.T) {
	p := newPool(t, 24, "a", "b", "c")
	p.start("a", 8, 8*hour)
	assert.Equal(t, fairshare.Standing{
		Share: 1.0 / 3, Units: 8, Usage: amount(64, hour), Deficit: -amount(64, hour),
		Budget: amount(64, hour), Ratio: 1, Within: true,
	}, p.standing("a"))

	p.must(p.SetCapacity(100_001))
	least := amount(100_001, 8*hour) / 3
	assert.GreaterOrEqual(t, p.standing("a").Budget, least)
	assert.Less(t, p.standing("a").Budget, least+least/100)
}

func TestLargePoolOverCenturies(t *testing.T) {
	const units = 3_000_000_000
	for _, config := range []fairshare.Config{{}, {Window: week, HalfLife: 9 * hour}, {Step: day, HalfLife: 1000 * day}} {
		units := units / int64(1+10000*config.Step/day)
		p := newPoolAt(t, config, math.MinInt64, 2*units, "a", "b")
		p.start("a", units, 8*hour)
		p.Advance(math.MaxInt64)
		p.Ledger = restore(t, snapshot(t, p.Ledger))
		assert.InDelta(t, 1, p.standing("a").Ratio, 1e-9)
		assert.True(t, p.leads("b", "a"))
	}
}

func TestLoopMayChangeTheLine(t *testing.T) {
	p := newPool(t, 64, "a", "b", "c", "d", "e")
	line := p.NewLine()
	for _, path := range []string{"a", "b", "c", "d"} {
		line.Add(p.group(path))
	}
	var seen []string
	for g := range line.All() {
		switch seen = append(seen, p.Path(g)); p.Path(g) {
		case "a":
			p.start("a", 2, hour)
			p.start("b", 1, hour)
		case "c":
			line.Remove(g)
			line.Remove(p.group("d"))
			line.Add(p.group("e"))
		case "e":
			assert.Len(t, slices.Collect(line.All()), 3)
		}
	}
	assert.Equal(t, []string{"a", "c", "e", "b"}, seen)
}

func TestMemoryDoesNotGrowWithJobs(t *testing.T) {
	p := newPoolAt(t, fairshare.Config{Window: day, Step: hour}, 0, 64, "a")
	size := func(days int) int {
		for i := range days * 24 * 60 {
			run := p.start("a", int64(1+i%7), 2*hour)
			p.must(p.SetCapacity(int64(64 + i%11)))
			p.Advance(p.Now() + time.Minute)
			p.must(p.Settle(run, p.Now()))
			p.must(p.Remove(p.add(fmt.Sprint("a/", i), 1)))
		}
		return len(snapshot(t, p.Ledger))
	}
	early := size(2)
	assert.InEpsilon(t, early, size(20), 0.1)
}

func TestHotPathsAllocateNothing(t *testing.T) {
	var p *busyPool
	var line *fairshare.Line
	for name, op := range map[string]func(a, b fairshare.Group){
		"Compare":      func(a, b fairshare.Group) { p.Compare(a, b) },
		"Leads":        func(a, b fairshare.Group) { p.Leads(a, b, 25) },
		"Standing":     func(a, _ fairshare.Group) { p.Standing(a) },
		"View":         func(a, b fairshare.Group) { p.View().Compare(a, b); p.View().Standing(a) },
		"Start/Settle": func(a, _ fairshare.Group) { p.charge(a) },
		"Report":       func(a, _ fairshare.Group) { p.must(p.Report(a, 1, p.Now(), p.Now()+1e6)); p.Advance(p.Now()) },
		"First":        func(a, _ fairshare.Group) { p.charge(a); line.First() },
		"Add/Remove":   func(a, _ fairshare.Group) { line.Remove(a); line.Add(a) },
		"step":         func(_, _ fairshare.Group) { p.Advance(p.NextStep()); line.First() },
		"All": func(a, _ fairshare.Group) {
			for g := range line.All() {
				if g == a {
					break
				}
			}
		},
	} {
		p = newBusyPool(t, fairshare.Config{}, 128, 100)
		line = p.fullLine()
		// All in one run, so that no allocation is averaged away.
		allocs := testing.AllocsPerRun(1, func() {
			for i := range 500 {
				op(p.pick(i), p.pick(i+1))
			}
		})
		require.Zero(t, allocs, name)
	}
}
