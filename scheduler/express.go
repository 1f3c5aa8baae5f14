package scheduler

import (
	"cmp"
	"time"
)

// expressPause follows the eviction of a debug job, which must have outstayed
// its protection. Until it is over, the group's debug jobs still go early, but
// keep off the headroom and evict only whom its other jobs could; else a group that sends long jobs down the lane would evict
// and be evicted all day.
const expressPause = time.Hour

// expressOpen reports whether a job is a debug job that its group has room for
// in the express lane.
func (e *Engine) expressOpen(g *group, c class) bool {
	p := &e.policy
	if !c.form.small() || c.form.units > p.ExpressSize || c.protection > p.ExpressRuntime {
		return false
	}
	return g.express+c.form.units <= cmp.Or(p.ExpressCap, max(2*p.ExpressSize, e.capacity/256))
}
