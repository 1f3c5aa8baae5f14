package fairshare_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/stretchr/testify/require"
)

// A trial makes the same random calls on a reference and two ledgers. The busy
// one is read all the time, advanced in small steps, and replaced by its clones
// and snapshots. The quiet one jumps, and is hardly ever read.
type trial struct {
	*testing.T
	*rand.Rand
	ref         *reference
	busy, quiet pool
	receipts    map[fairshare.Receipt]*refRun
	line        *fairshare.Line
	members     map[fairshare.Group]bool
	names       int
}

func TestRandomHistories(t *testing.T) {
	configs := map[string]fairshare.Config{
		"sliding": {Window: 24 * hour, Step: 2 * hour},
		"decay":   {Window: 16 * hour, Step: hour, HalfLife: 3 * hour},
		"one":     {Window: hour, Step: hour},
	}
	for name, config := range configs {
		for seed := range uint64(12) {
			t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
				tr := newTrial(t, config, seed)
				for i := range 250 {
					tr.act()
					tr.checkLine()
					if i%5 == 0 {
						tr.checkStandings()
						tr.checkOrder()
					}
					if i%50 == 49 {
						require.True(t, slices.Equal(snapshot(t, tr.quiet.Ledger), snapshot(t, tr.busy.Ledger)), "snapshots differ")
						require.Equal(t, standings(tr.quiet.Clone()), standings(tr.busy.Ledger))
					}
				}
			})
		}
	}
}

func newTrial(t *testing.T, config fairshare.Config, seed uint64) *trial {
	start := -100*hour + time.Duration(seed)*time.Minute
	tr := &trial{
		T: t, Rand: rand.New(rand.NewPCG(seed, 1)), ref: newReference(config, start),
		busy: newPoolAt(t, config, start, 0), quiet: newPoolAt(t, config, start, 0),
		receipts: map[fairshare.Receipt]*refRun{}, members: map[fairshare.Group]bool{},
	}
	tr.line = tr.busy.NewLine()
	for range 6 {
		tr.add()
	}
	return tr
}

func (tr *trial) both(do func(p pool) error) {
	require.NoError(tr, do(tr.busy))
	require.NoError(tr, do(tr.quiet))
}

func (tr *trial) paths() []string { return slices.Sorted(maps.Keys(tr.ref.groups))[1:] }

func (tr *trial) anyPath() string { return tr.paths()[tr.IntN(len(tr.paths()))] }

func (tr *trial) newPath() string {
	tr.names++
	name := fmt.Sprintf("%c%d", 'a'+tr.IntN(26), tr.names)
	if len(tr.paths()) == 0 || tr.IntN(3) == 0 {
		return name
	}
	return tr.anyPath() + "/" + name
}

func (tr *trial) share() float64 { return []float64{0, 0.1, 1, 1, 1, 2, 3, 7.5}[tr.IntN(8)] }

// upTo often returns a whole number of hours, to land on the edges of steps.
func (tr *trial) upTo(limit time.Duration) time.Duration {
	d := time.Duration(tr.Int64N(int64(limit)))
	if tr.IntN(3) == 0 {
		return d.Truncate(hour)
	}
	return d.Truncate(time.Millisecond)
}

func (tr *trial) act() {
	if len(tr.paths()) == 0 {
		tr.add()
	}
	actions := []func(){
		tr.add, tr.add, tr.setShare, tr.move, tr.remove, tr.setCapacity, tr.setCapacity, tr.replace,
		tr.start, tr.start, tr.start, tr.start, tr.settle, tr.settle, tr.settle, tr.report, tr.report,
		tr.advance, tr.advance, tr.advance, tr.advance, tr.join, tr.join, tr.join, tr.leave,
	}
	actions[tr.IntN(len(actions))]()
}

func (tr *trial) add() {
	path, share := tr.newPath(), tr.share()
	tr.both(func(p pool) error { _, err := p.Add(path, share); return err })
	tr.ref.groups[path] = &refGroup{path: path, share: share}
}

func (tr *trial) setShare() {
	path, share := tr.anyPath(), tr.share()
	tr.both(func(p pool) error { return p.SetShare(p.group(path), share) })
	tr.ref.groups[path].share = share
}

func (tr *trial) move() {
	if from, to := tr.anyPath(), tr.newPath(); !contains(from, to) {
		tr.both(func(p pool) error { return p.Move(p.group(from), to) })
		tr.ref.move(from, to)
	}
}

func (tr *trial) remove() {
	path := tr.anyPath()
	tr.both(func(p pool) error { return p.Remove(p.group(path)) })
	tr.ref.remove(path)
	maps.DeleteFunc(tr.members, func(g fairshare.Group, _ bool) bool { return tr.busy.Path(g) == "" })
}

func (tr *trial) setCapacity() {
	tr.ref.capacity = max(tr.Int64N(200)-20, 0)
	tr.both(func(p pool) error { return p.SetCapacity(tr.ref.capacity) })
}

func (tr *trial) start() {
	path, units, at, protected := tr.anyPath(), tr.Int64N(17), tr.ref.now, tr.upTo(8*hour)
	if tr.IntN(4) == 0 {
		at -= tr.upTo(40 * hour)
	}
	run := &refRun{group: tr.ref.groups[path], units: units, from: at, to: at + protected, open: true}
	tr.ref.runs = append(tr.ref.runs, run)
	tr.both(func(p pool) error {
		receipt, err := p.Start(p.group(path), units, at, protected)
		tr.receipts[receipt] = run
		return err
	})
}

func (tr *trial) settle() {
	if len(tr.receipts) == 0 {
		return
	}
	receipt := fairshare.Receipt(max(len(tr.receipts)-tr.IntN(8), 1))
	run := tr.receipts[receipt]
	end := []time.Duration{tr.ref.now, tr.ref.now, run.from, max(run.from, tr.ref.now+hour-tr.upTo(9*hour))}[tr.IntN(4)]
	tr.both(func(p pool) error { return p.Settle(receipt, end) })
	if run.open {
		run.open, run.to = false, end
	}
}

func (tr *trial) report() {
	path, units, from := tr.anyPath(), tr.Int64N(12)-2, tr.ref.now+2*hour-tr.upTo(40*hour)
	to := from + tr.upTo(20*hour)
	tr.both(func(p pool) error { return p.Report(p.group(path), units, from, to) })
	tr.ref.runs = append(tr.ref.runs, &refRun{group: tr.ref.groups[path], units: units, from: from, to: to, waiting: true})
}

func (tr *trial) advance() {
	limits := []time.Duration{1, time.Minute, hour, hour, 3 * hour, 3 * hour, 10 * hour, 60 * hour}
	now := tr.ref.now + tr.upTo(limits[tr.IntN(len(limits))])
	for tr.busy.NextStep() < now {
		require.False(tr, tr.busy.Advance(tr.busy.NextStep()-time.Millisecond))
		require.True(tr, tr.busy.Advance(tr.busy.NextStep()))
	}
	tr.both(func(p pool) error { p.Advance(now); return nil })
	tr.ref.advance(now)
}

func (tr *trial) replace() {
	if tr.IntN(2) == 0 {
		tr.busy.Ledger = tr.busy.Clone()
	} else {
		tr.busy.Ledger = restore(tr.T, snapshot(tr.T, tr.busy.Ledger))
	}
	tr.line = tr.busy.NewLine()
	for g := range tr.members {
		tr.line.Add(g)
	}
}

func (tr *trial) join() {
	g := tr.busy.group(tr.anyPath())
	tr.line.Add(g)
	tr.members[g] = true
}

func (tr *trial) leave() {
	g := tr.busy.group(tr.anyPath())
	tr.line.Remove(g)
	delete(tr.members, g)
}

func (tr *trial) checkLine() {
	if tr.IntN(2) == 0 {
		return // Let it fall behind.
	}
	want := slices.SortedFunc(maps.Keys(tr.members), tr.busy.Compare)
	first, ok := tr.line.First()
	require.Equal(tr, len(want) > 0, ok)
	if ok {
		require.Equal(tr, want[0], first)
	}
	require.Equal(tr, want, slices.Collect(tr.line.All()))
	require.Equal(tr, len(want), tr.line.Len())
}

func (tr *trial) checkStandings() {
	tr.busy.Publish()
	view := tr.busy.View()
	require.Len(tr, slices.Collect(view.Groups()), len(tr.paths()))
	for _, path := range tr.paths() {
		got, want := tr.busy.standing(path), tr.ref.standing(path)
		g, _ := view.Lookup(path)
		require.Equal(tr, got, view.Standing(g))
		near := func(what string, want, got, slack float64) {
			if math.Abs(want-got) > slack+1e-6*math.Abs(want) {
				tr.Fatalf("%s of %s is %v, want %v", what, path, got, want)
			}
		}
		if tr.ref.config.HalfLife == 0 {
			require.EqualValues(tr, want.usage, got.Usage, path)
		}
		near("usage", want.usage, float64(got.Usage), 100)
		near("share", want.share, got.Share, 0)
		near("units", want.share*float64(tr.ref.capacity), got.Units, 1e-6)
		near("entitlement", want.entitlement, float64(got.Entitlement), 100)
		near("budget", want.budget, float64(got.Budget), 100)
		require.Equal(tr, got.Entitlement-got.Usage, got.Deficit)
		require.Equal(tr, got.Ratio <= 1, got.Within)
		if want.budget > 1e5 {
			near("ratio", want.rankedUsage/want.budget, got.Ratio, 1e-3*(1+got.Ratio))
		} else if want.budget == 0 {
			require.EqualValues(tr, 1e6, got.Ratio)
		}
	}
}

// checkOrder holds Compare and Leads to the standings.
func (tr *trial) checkOrder() {
	sorted, all := tr.busy.order(tr.paths()...), standings(tr.busy.Ledger)
	for i, a := range sorted {
		for _, b := range sorted[i+1:] {
			g, h := tr.busy.group(a), tr.busy.group(b)
			first, second := all[a], all[b]
			if first.Within == second.Within {
				x, y := parting(a, b)
				first, second = all[x], all[y]
			}
			margin := second.Ratio / first.Ratio
			switch {
			case tr.busy.Compare(g, h) >= 0 || tr.busy.Compare(h, g) <= 0 || tr.busy.View().Compare(g, h) >= 0:
				tr.Fatalf("the order of %s and %s is not total", a, b)
			case all[b].Within && !all[a].Within, margin < 1-1e-6:
				tr.Fatalf("%s goes before %s: %+v, %+v", a, b, first, second)
			case tr.busy.Leads(h, g, 0):
				tr.Fatalf("%s leads %s, but goes after it", b, a)
			case second.Ratio < 1e6 && math.Abs(margin-1.25) > 1e-6 && tr.busy.Leads(g, h, 25) != (margin > 1.25):
				tr.Fatalf("Leads(%s, %s) is wrong for a margin of %v", a, b, margin)
			}
		}
	}
}

// parting returns the siblings at which paths part, or one path twice.
func parting(a, b string) (string, string) {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(x), len(y)) {
		if x[i] != y[i] {
			return strings.Join(x[:i+1], "/"), strings.Join(y[:i+1], "/")
		}
	}
	return a, a
}

// Lines with many members, read after anything from no charges to hundreds.
func TestLinesFollowCharges(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	p := newPool(t, 400)
	leaves := p.addTree(300)
	lines, members := make([]*fairshare.Line, 4), make([]map[fairshare.Group]bool, 4)
	for i := range lines {
		lines[i], members[i] = p.NewLine(), map[fairshare.Group]bool{}
	}
	for round := range 8000 {
		g, i := leaves[rng.IntN(len(leaves))], rng.IntN(len(lines))
		if members[i][g] = rng.IntN(4) <= i; members[i][g] {
			lines[i].Add(g)
		} else {
			lines[i].Remove(g)
			delete(members[i], g)
		}
		require.Equal(t, members[i][g], lines[i].Contains(g))
		_, err := p.Start(leaves[rng.IntN(len(leaves))], 1, p.Now(), time.Duration(rng.IntN(60))*time.Minute)
		p.must(err)
		p.must(p.Settle(fairshare.Receipt(1+rng.IntN(round+1)), p.Now()))
		p.Advance(p.Now() + 200*time.Millisecond)
		if i = rng.IntN(len(lines)); rng.IntN(1<<(2*i)) == 0 && len(members[i]) > 0 {
			want := slices.SortedFunc(maps.Keys(members[i]), p.Compare)
			first, _ := lines[i].First()
			require.Equal(t, want[0], first)
			require.True(t, slices.Equal(want, slices.Collect(lines[i].All())), "round %d", round)
		}
	}
}
