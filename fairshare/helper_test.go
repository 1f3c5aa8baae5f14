package fairshare_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/stretchr/testify/require"
)

const (
	hour = time.Hour
	day  = 24 * hour
	week = 7 * day
)

// A pool is a ledger with calls that fail the test on an error, and take paths.
type pool struct {
	*fairshare.Ledger
	tb testing.TB
}

// newPool returns a default ledger at time zero, with groups of share 1.
func newPool(tb testing.TB, capacity int64, paths ...string) pool {
	return newPoolAt(tb, fairshare.Config{}, 0, capacity, paths...)
}

func newPoolAt(tb testing.TB, config fairshare.Config, now time.Duration, capacity int64, paths ...string) pool {
	l, err := fairshare.New(config, now)
	require.NoError(tb, err)
	require.NoError(tb, l.SetCapacity(capacity))
	p := pool{l, tb}
	for _, path := range paths {
		p.add(path, 1)
	}
	return p
}

func (p pool) must(err error) {
	if err != nil {
		p.tb.Helper()
		p.tb.Fatal(err)
	}
}

func (p pool) add(path string, share float64) fairshare.Group {
	g, err := p.Add(path, share)
	p.must(err)
	return g
}

func (p pool) group(path string) fairshare.Group {
	g, ok := p.Lookup(path)
	if !ok {
		p.tb.Fatalf("no group %q", path)
	}
	return g
}

func (p pool) start(path string, units int64, protected time.Duration) fairshare.Receipt {
	r, err := p.Start(p.group(path), units, p.Now(), protected)
	p.must(err)
	return r
}

func (p pool) standing(path string) fairshare.Standing { return p.Standing(p.group(path)) }

func (p pool) leads(a, b string) bool { return p.Leads(p.group(a), p.group(b), 25) }

// order returns the paths sorted by Compare.
func (p pool) order(paths ...string) []string {
	return slices.SortedFunc(slices.Values(paths), func(a, b string) int { return p.Compare(p.group(a), p.group(b)) })
}

// standings returns those of all groups, by path.
func standings(l *fairshare.Ledger) map[string]fairshare.Standing {
	all := map[string]fairshare.Standing{}
	for g := range l.Groups() {
		all[l.Path(g)] = l.Standing(g)
	}
	return all
}

func snapshot(tb testing.TB, l *fairshare.Ledger) []byte {
	var b bytes.Buffer
	n, err := l.WriteTo(&b)
	require.NoError(tb, err)
	require.EqualValues(tb, b.Len(), n)
	return b.Bytes()
}

func restore(tb testing.TB, data []byte) *fairshare.Ledger {
	l, err := fairshare.Restore(bytes.NewReader(data))
	require.NoError(tb, err)
	return l
}

// amount returns units held for a time, in resource-milliseconds.
func amount(units int64, d time.Duration) int64 { return units * d.Milliseconds() }

// addTree adds about n groups on three levels, and returns the leaves.
func (p pool) addTree(n int) []fairshare.Group {
	var leaves []fairshare.Group
	for i := range n {
		path := fmt.Sprintf("p%d/t%d/u%d", i%5, i%max(n/20, 5), i)
		for end, c := range path {
			if _, ok := p.Lookup(path[:end]); c == '/' && !ok {
				p.add(path[:end], float64(1+i%3))
			}
		}
		leaves = append(leaves, p.add(path, float64(1+i%7)))
	}
	return leaves
}
