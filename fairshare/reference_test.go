package fairshare_test

import (
	"math"
	"path"
	"strings"
	"time"

	"github.com/allot-sched/allot/fairshare"
)

// A reference keeps every run and every stretch of time for ever, and works out
// standings from their definition in floating point.
type reference struct {
	config   fairshare.Config
	now      time.Duration
	capacity int64
	groups   map[string]*refGroup // The pool is ".".
	runs     []*refRun
}

type refGroup struct {
	path   string
	share  float64
	earned []refStretch
}

type refStretch struct {
	from, to time.Duration
	units    float64
}

type refRun struct {
	group    *refGroup
	units    int64
	from, to time.Duration // For an open run, to is the end of its protection.
	open     bool
	waiting  bool // Reported, and not yet booked.
}

func newReference(config fairshare.Config, now time.Duration) *reference {
	return &reference{config: config, now: now, groups: map[string]*refGroup{".": {path: "."}}}
}

func contains(ancestor, p string) bool {
	return ancestor == "." || p == ancestor || strings.HasPrefix(p, ancestor+"/")
}

func (r *reference) ofParent(p string) float64 {
	var total float64
	for _, g := range r.groups {
		if g.path != "." && path.Dir(g.path) == path.Dir(p) {
			total += g.share
		}
	}
	if total == 0 {
		return 0
	}
	return r.groups[p].share / total
}

func (r *reference) ofPool(p string) float64 {
	if p == "." {
		return 1
	}
	return r.ofParent(p) * r.ofPool(path.Dir(p))
}

func (r *reference) advance(now time.Duration) {
	for p, g := range r.groups {
		g.earned = append(g.earned, refStretch{r.now, now, r.ofPool(p) * float64(r.capacity)})
	}
	r.now = now
	for _, run := range r.runs {
		run.waiting = false
	}
}

func (r *reference) move(from, to string) {
	moved := map[string]*refGroup{}
	for p, g := range r.groups {
		if contains(from, p) {
			g.path = to + p[len(from):]
		}
		moved[g.path] = g
	}
	r.groups = moved
}

func (r *reference) remove(top string) {
	for _, run := range r.runs {
		if contains(top, run.group.path) {
			run.group = r.groups[path.Dir(top)]
		}
	}
	for p := range r.groups {
		if contains(top, p) {
			delete(r.groups, p)
		}
	}
}

// edge returns the time of the last step.
func (r *reference) edge() time.Duration {
	return r.now - (r.now%r.config.Step+r.config.Step)%r.config.Step
}

// past returns the weighted milliseconds of an interval within the window.
func (r *reference) past(from, to time.Duration) float64 {
	var sum float64
	edge := r.edge()
	for t := edge - r.config.Window; t < edge; t += r.config.Step {
		if overlap := min(to, t+r.config.Step) - max(from, t); overlap > 0 {
			weight := 1.0
			if r.config.HalfLife > 0 {
				weight = math.Exp2(-float64(edge-t) / float64(r.config.HalfLife))
			}
			sum += weight * float64(overlap.Milliseconds())
		}
	}
	return sum
}

func (r *reference) usage(p string) (past, ahead float64) {
	for _, run := range r.runs {
		if run.waiting || !contains(p, run.group.path) {
			continue
		}
		to := run.to
		if run.open {
			to = max(to, r.edge())
		}
		past += float64(run.units) * r.past(run.from, to)
		ahead += float64(amount(run.units, max(to-max(run.from, r.edge()), 0)))
	}
	return past, ahead
}

type refStanding struct {
	share, usage, entitlement, budget, rankedUsage float64
	filledPast, filledEntitlement                  float64
}

func (r *reference) standing(p string) refStanding {
	past, ahead := r.usage(p)
	s := refStanding{share: r.ofPool(p), usage: max(past+ahead, 0)}
	for _, stretch := range r.groups[p].earned {
		s.entitlement += stretch.units * r.past(stretch.from, stretch.to)
	}
	s.rankedUsage, s.filledPast, s.filledEntitlement = s.usage, max(past, 0), s.entitlement
	if p != "." {
		parent := r.standing(path.Dir(p))
		if gap := r.ofParent(p)*parent.filledEntitlement - s.entitlement; gap > 0 {
			fill := gap / parent.filledEntitlement * parent.filledPast
			s.rankedUsage += fill
			s.filledPast += fill
			s.filledEntitlement += gap
		}
	}
	credit := min(8*hour, r.config.Window/2)
	if r.config.HalfLife > 0 {
		credit = min(credit, r.config.HalfLife/2)
	}
	s.budget = max(s.filledEntitlement, s.share*float64(amount(max(r.capacity, 1), credit)))
	return s
}
