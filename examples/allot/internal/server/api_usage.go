package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/state"
	"github.com/allot-sched/allot/scheduler"
)

func getUsage(c *call) (json.RawMessage, error) {
	p := c.params()
	date := func(name string, value time.Time) time.Time {
		return param(p, name, value, func(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) }, "a time such as 2026-05-01T00:00:00Z")
	}
	to := date("to", c.view.Date(c.view.Now))
	from, pool := date("from", to.Add(-7*24*time.Hour)), p.Get("pool")
	if _, err := c.view.pool(pool); err != nil || p.err != nil {
		return nil, cmp.Or(p.err, err)
	} else if to.Before(from) {
		return nil, invalid("from (%s) is after to (%s)", from.Format(time.RFC3339), to.Format(time.RFC3339))
	}
	return cached(c, "usage/"+c.version(time.Second)+c.r.URL.RawQuery, func() (api.Usage, error) {
		v := c.view
		t := tally{view: v, pool: pool, from: from.Sub(v.Epoch()), to: min(v.Now, to.Sub(v.Epoch())), rows: map[usageKey]*api.UsageRow{}}
		for _, jobs := range []state.Table[state.ID, state.Job]{v.Active, v.Finished} {
			for job := range jobs.All() {
				t.add(job)
			}
		}
		for job, err := range c.archivedJobs(c.r.Context(), state.ID{}, false) {
			if err != nil {
				return api.Usage{}, err
			} else if _, counted := v.Job(job.ID); !counted {
				t.add(job)
			}
		}
		return api.Usage{From: from, To: to, Rows: t.sorted()}, nil
	})
}

type usageKey struct{ pool, group, user string }

// tally adds up the parts of runs that lie between two times.
type tally struct {
	view     *view
	pool     string
	from, to time.Duration
	rows     map[usageKey]*api.UsageRow
}

func (t *tally) add(job *state.Job) {
	var counted []*api.UsageRow
	for i := range job.Attempts {
		a := &job.Attempts[i]
		from, to := max(a.Started, t.from), min(cmp.Or(a.Ended, t.to), t.to)
		if to < from || (t.pool != "" && a.Pool != t.pool) {
			continue
		}
		config, key := t.view.Pool(a.Pool).Config, usageKey{a.Pool, job.Group, job.User}
		row := t.rows[key]
		if row == nil {
			row = &api.UsageRow{Pool: a.Pool, Resource: config.Resource, Group: job.Group, User: job.User}
			t.rows[key] = row
		}
		units := int64(job.Each(a.Pool).GPUs)
		if config.Resource == resourceCPU {
			units = job.Each(a.Pool).MilliCPU
		}
		used := hours(config, units*(to-from).Milliseconds()) * float64(len(a.Ranks))
		if a.ProtectedUntil > a.Started {
			row.BudgetedHours += used
		} else {
			row.UnbudgetedHours += used
		}
		if !slices.Contains(counted, row) {
			counted, row.Jobs = append(counted, row), row.Jobs+1
		}
		if a.Cause != "" && a.Cause != scheduler.Cancelled && a.Evicted >= from && a.Evicted <= to {
			row.Evictions++
		}
	}
}

func (t *tally) sorted() []api.UsageRow {
	rows := []api.UsageRow{}
	for _, key := range slices.SortedFunc(maps.Keys(t.rows), func(a, b usageKey) int {
		return cmp.Or(cmp.Compare(a.pool, b.pool), comparePaths(a.group, b.group), cmp.Compare(a.user, b.user))
	}) {
		rows = append(rows, *t.rows[key])
	}
	return rows
}
