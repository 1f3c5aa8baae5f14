package scheduler

import (
	"math"

	"github.com/allot-sched/allot/placement"
)

// form is what the engine knows about one request, shared by all jobs that make it.
type form struct {
	shape   *placement.Shape
	request placement.Request
	units   int64
	workers int
	gpus    int
	// leastGPUs is the size of the smallest worker.
	leastGPUs int
	jobs      int

	// Facts that hold for one version of the nodes.
	version       uint64
	leaves        int
	needsHeadroom bool
}

// formTable keeps some forms that no job has, since they tend to come back.
type formTable struct {
	byShape map[*placement.Shape]*form
	limit   int
}

func (e *Engine) form(request placement.Request) (*form, error) {
	shape, err := e.cluster.Compile(request)
	if err != nil {
		return nil, err
	}
	if f := e.forms.byShape[shape]; f != nil {
		e.cluster.Forget(shape)
		return f, nil
	}
	if len(e.forms.byShape) >= e.forms.limit {
		e.sweepForms()
	}
	f := &form{
		shape: shape, request: shape.Request(), units: e.count(shape.Total()),
		workers: shape.Workers(), gpus: shape.GPUs(), leastGPUs: math.MaxInt,
	}
	for _, role := range f.request.Roles {
		f.leastGPUs = min(f.leastGPUs, role.Each.GPUs)
	}
	e.forms.byShape[shape] = f
	return f, nil
}

func (e *Engine) sweepForms() {
	for shape, f := range e.forms.byShape {
		if f.jobs == 0 {
			delete(e.forms.byShape, shape)
			e.cluster.Forget(shape)
		}
	}
	e.forms.limit = 2*len(e.forms.byShape) + 256
}

// shortfall is how many workers, at least, lack room when too few GPUs are to be had.
func (f *form) shortfall(gpus int) int { return max(1, f.workers-gpus/max(f.leastGPUs, 1)) }

// small reports whether the form takes one node at most.
func (f *form) small() bool { return f.workers == 1 }
