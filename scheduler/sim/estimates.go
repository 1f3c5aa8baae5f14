package sim

import (
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/scheduler"
)

// forecast is what a waiting job has been told about its start.
type forecast struct {
	estimate, promise   time.Duration
	estimated, promised bool
	upset               bool
	reserved            []placement.Rank
}

// estimateMeter holds the engine's start times against what then happens. The
// methods of a nil one do nothing.
type estimateMeter struct {
	engine   *scheduler.Engine
	from     time.Duration
	arrivals []*job // Of this instant.
	promised []*job

	result        Estimates
	errors, waits sample
	notLate       int
}

func (m *estimateMeter) arrive(j *job, now time.Duration) {
	if m != nil && now >= m.from && j.budgeted() {
		m.arrivals = append(m.arrivals, j)
	}
}

// ask gets an estimate for each new job that has to wait, as its owner would.
func (m *estimateMeter) ask() error {
	if m == nil {
		return nil
	}
	for _, j := range m.arrivals {
		// A job that only waits for its victims to exit is no test of an estimate.
		if status, _ := m.engine.Job(j.ID); status.State != scheduler.Waiting {
			continue
		}
		estimate, err := m.engine.Estimate(j.ID)
		if err != nil {
			return err
		}
		j.estimate, j.estimated = estimate.Start, estimate.Start != scheduler.Never
		m.result.Asked++
		m.result.Unknown += count(!j.estimated)
	}
	m.arrivals = m.arrivals[:0]
	return nil
}

// read finds the promises among the engine's records.
func (m *estimateMeter) read(records []scheduler.Record, live map[string]*job) {
	if m == nil {
		return
	}
	for i := range records {
		r := &records[i]
		if r.Kind != scheduler.RecordReserved || r.At < m.from {
			continue
		}
		j := live[r.Name]
		if j.reserved = r.Ranks; !j.promised {
			j.promise, j.promised, j.upset = r.Until, true, false
			m.promised = append(m.promised, j)
		}
	}
}

func (m *estimateMeter) fault(node string) {
	if m == nil {
		return
	}
	for _, j := range m.promised {
		j.upset = j.upset || slices.ContainsFunc(j.reserved, func(r placement.Rank) bool { return r.Node == node })
	}
}

func (m *estimateMeter) start(j *job, now time.Duration) {
	if m == nil {
		return
	}
	if j.estimated {
		m.errors, m.waits = append(m.errors, (now-j.estimate).Abs()), append(m.waits, now-j.queued)
		m.notLate += count(now <= j.estimate)
	}
	m.result.PromisesKept += count(j.promised && now <= j.promise)
	m.leave(j, now)
}

// leave ends a job's wait.
func (m *estimateMeter) leave(j *job, now time.Duration) {
	if m == nil {
		return
	}
	if j.promised {
		m.result.PromisesUpset += count(now > j.promise && j.upset)
		m.result.PromisesBroken += count(now > j.promise && !j.upset)
		m.promised = slices.DeleteFunc(m.promised, func(other *job) bool { return other == j })
	}
	j.forecast = forecast{}
}

func (m *estimateMeter) report() *Estimates {
	if m == nil {
		return nil
	}
	e := m.result
	e.Checked, e.NotLatePct = len(m.errors), percent(float64(m.notLate), float64(len(m.errors)))
	e.ErrorP50S, e.ErrorP90S = m.errors.quantile(0.5, time.Second), m.errors.quantile(0.9, time.Second)
	e.WaitP50S, e.WaitP90S = m.waits.quantile(0.5, time.Second), m.waits.quantile(0.9, time.Second)
	return &e
}
