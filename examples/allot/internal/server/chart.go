package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/state"
	"github.com/allot-sched/allot/examples/allot/internal/store"
)

const (
	// The last hour's samples are in memory, and one in so many is stored.
	sampleEvery   = 5 * time.Second
	recentSamples = int(time.Hour / sampleEvery)
	storeEvery    = 10 * time.Minute

	chartGroups = 200 // Those nearest the root.
	chartPoints = 300
)

// sample is a pool at one time.
type sample struct {
	At       time.Duration `json:"at"`
	Capacity float64       `json:"capacity"`
	// Groups holds running, unbudgeted, waiting, used and entitled.
	Groups map[string][5]float64 `json:"groups"`
}

// charts holds each pool's recent samples, oldest first.
type charts struct {
	recent atomic.Pointer[map[string][]*sample]
}

func chartKey(pool string, at time.Duration) string {
	return fmt.Sprintf("%s%s/%016x", chartPrefix, pool, uint64(max(0, at)))
}

func takeSample(v *state.View, p *state.PoolView) *sample {
	groups := groupsOf(v, p)
	slices.SortStableFunc(groups, func(a, b api.Group) int { return strings.Count(a.Group, "/") - strings.Count(b.Group, "/") })
	s := &sample{At: v.Now, Capacity: float64(p.Capacity()) / perUnit(p.Config), Groups: map[string][5]float64{}}
	round := func(x float64) float64 { return math.Round(x*1000) / 1000 }
	for _, g := range groups[:min(len(groups), chartGroups)] {
		s.Groups[g.Group] = [5]float64{g.Running, g.Unbudgeted, g.Waiting, round(g.UsedHours), round(g.EntitledHours)}
	}
	return s
}

func (l *leader) keepCharts() {
	stored := l.view.Load().Now / storeEvery
	for recent := map[string][]*sample{}; sleep(l.ctx, sampleEvery); {
		v, w := l.view.Load(), store.NewWriter(l.term)
		next := maps.Clone(recent)
		for i := range v.Pools {
			name, s := v.Pools[i].Name, takeSample(v.View, &v.Pools[i])
			next[name] = append(recent[name][max(0, len(recent[name])-recentSamples):], s)
			if v.Now/storeEvery != stored {
				w.Put(l.ctx, chartKey(name, s.At), pack(s))
			}
		}
		l.charts.recent.Store(&next)
		recent, stored = next, v.Now/storeEvery
		_ = w.Flush(l.ctx) // A failure ends the term, and is reported there.
	}
}

func getChart(c *call) (json.RawMessage, error) {
	pool, err := c.pool()
	if err != nil {
		return nil, err
	}
	p := c.params()
	span := param(p, "span", 24*time.Hour, time.ParseDuration, "a duration such as 24h")
	if p.err != nil {
		return nil, p.err
	} else if span <= 0 || span > longestSpan {
		return nil, invalid("span %v is not from zero to ten years", span)
	}
	// A chart need not be newer than its last point is wide.
	step := min(max(span/chartPoints, time.Second), cacheLife)
	key := fmt.Sprintf("chart/%d/%d/%s/%d", c.term.Epoch(), int64(c.view.Now/step), pool.Name, span)
	return cached(c, key, func() (api.Chart, error) {
		from, now := c.view.Now-span, takeSample(c.view.View, pool)
		var recent, samples []*sample
		if all := c.charts.recent.Load(); all != nil {
			recent = (*all)[pool.Name]
		}
		recent = append(slices.DeleteFunc(slices.Clone(recent), func(s *sample) bool { return s.At < from || s.At >= now.At }), now)
		for s, err := range scan[sample](c.r.Context(), c.cfg.Store, store.Range{From: chartKey(pool.Name, from), To: chartKey(pool.Name, recent[0].At)}) {
			if err != nil {
				return api.Chart{}, err
			}
			samples = append(samples, s)
		}
		return drawChart(c.view, thin(append(samples, recent...))), nil
	})
}

// thin keeps the last sample of each of so many equal spans.
func thin(samples []*sample) (kept []*sample) {
	width := (samples[len(samples)-1].At-samples[0].At)/chartPoints + 1
	for i, s := range samples {
		if i == len(samples)-1 || s.At/width != samples[i+1].At/width {
			kept = append(kept, s)
		}
	}
	return kept
}

// drawChart has a series for each group that exists at the end.
func drawChart(v *view, samples []*sample) api.Chart {
	chart := api.Chart{Series: []api.Series{}}
	for _, s := range samples {
		chart.Times, chart.Capacity = append(chart.Times, v.Date(s.At)), append(chart.Capacity, s.Capacity)
	}
	for _, group := range slices.SortedFunc(maps.Keys(samples[len(samples)-1].Groups), comparePaths) {
		series := api.Series{Group: group}
		for i, line := range []*[]float64{&series.Running, &series.Unbudgeted, &series.Waiting, &series.UsedHours, &series.EntitledHours} {
			for _, s := range samples {
				*line = append(*line, s.Groups[group][i])
			}
		}
		chart.Series = append(chart.Series, series)
	}
	return chart
}
