package preempt

import (
	"slices"

	"github.com/allot-sched/allot/placement"
)

// release takes runs off the cluster under a new mark.
func (s *Selector) release(runs []int32) placement.Mark {
	mark := s.cluster.Mark()
	for _, r := range runs {
		_ = s.cluster.Release(s.runs[r].handle) // gather has seen that it is live
	}
	return mark
}

// prove finds the plan's placement with the victims gone.
func (s *Selector) prove() bool {
	defer s.undo(s.release(s.victims))
	return s.fits()
}

// searchByTrial needs no model, and finds a plan if there is one. It favours
// the victims that the model proposed, and then the cheapest runs.
func (s *Selector) searchByTrial() bool {
	for _, v := range s.victims {
		s.runs[v].evicted = true
	}
	s.order = append(s.order[:0], s.victims...)
	for i := range s.runs {
		if !s.runs[i].evicted {
			s.order = append(s.order, int32(i))
		}
		s.runs[i].evicted = false
	}
	slices.SortFunc(s.order[len(s.victims):], s.lighter)
	scope, mark := s.scope, s.release(s.order)
	fewest := -1
	for s.fits() {
		if fewest = s.cluster.Leaves(&s.plan.Placement); fewest <= 1 {
			break
		}
		s.scope.MaxLeaves = fewest - 1
	}
	s.undo(mark)
	s.scope.MaxLeaves = fewest
	ok := fewest >= 0 && s.shrink(s.order)
	s.scope = scope
	return ok
}

// shrinkAsTight is shrink for victims that have just been proved. It keeps the
// gang on as few leaves and, if it is in one NVLink domain, in that one.
func (s *Selector) shrinkAsTight(runs []int32) bool {
	s.scope.MaxLeaves = s.cluster.Leaves(&s.plan.Placement)
	slices.SortFunc(runs, s.lighter)
	if s.tier == leafTier {
		return s.shrink(runs)
	}
	tree := s.cluster.Topology()
	domains := tree.Accelerators()
	if s.tier == placement.SubDomain {
		domains = tree.SubDomains()
	}
	if d := s.cluster.DomainOf(s.plan.Placement.Workers[0].Node, s.tier); d < len(domains) {
		s.inside.Clear()
		for _, i := range domains[d].Nodes {
			if id, ok := s.cluster.Lookup(tree.Node(i).Name); ok && s.scope.Allows(id) {
				s.inside.Add(id)
			}
		}
		s.scope.Only = &s.inside
	}
	return s.shrink(runs)
}

// shrink sets victims to a part of some runs that is enough and has no spare
// member, and proves it. All of them together must be enough. It keeps early
// ones rather than late ones.
func (s *Selector) shrink(runs []int32) bool {
	if len(runs) == 0 {
		return false
	}
	s.needed = s.needed[:0]
	s.sift(runs, false)
	s.victims = append(s.victims[:0], s.needed...)
	return s.prove()
}

// sift adds to needed those of some runs that must go besides what is released
// already. By halving, k needed runs of n take about k log(n/k) placements.
func (s *Selector) sift(runs []int32, mayFit bool) {
	if mayFit && s.fits() {
		return
	}
	if len(runs) == 1 {
		s.needed = append(s.needed, runs[0])
		return
	}
	early, late, before := runs[:len(runs)/2], runs[len(runs)/2:], len(s.needed)
	mark := s.release(early)
	s.sift(late, true)
	s.undo(mark)
	mark = s.release(s.needed[before:])
	s.sift(early, len(s.needed) > before)
	s.undo(mark)
}

// proxies holds, for a few shapes that the model cannot express, a shape of one
// role that takes about as much room. Victims for it are a good first guess.
type proxies struct {
	shapes, standIns [16]*placement.Shape
	next             int
}

func (p *proxies) of(c *placement.Cluster, shape *placement.Shape) *placement.Shape {
	if i := slices.Index(p.shapes[:], shape); i >= 0 {
		return p.standIns[i]
	}
	i := p.next
	p.next = (i + 1) % len(p.shapes)
	c.Forget(p.standIns[i])
	proxy, _ := c.Compile(simplify(shape.Request())) // valid, as the request that it comes from is
	p.shapes[i], p.standIns[i] = shape, proxy
	return proxy
}

// simplify keeps the role with the largest workers, and makes enough of those
// for the GPUs of all.
func simplify(r placement.Request) placement.Request {
	main, gpus, apart := r.Roles[0], 0, 0
	for _, role := range r.Roles {
		if role.Each.GPUs > main.Each.GPUs || role.Each.GPUs == main.Each.GPUs && role.Count > main.Count {
			main = role
		}
		if gpus += role.Count * role.Each.GPUs; role.OnePerNode && role.Each.GPUs > 0 {
			apart += role.Count
		}
	}
	if main.Each.GPUs > 0 {
		main.Count = max(apart, (gpus+main.Each.GPUs-1)/main.Each.GPUs)
	}
	if len(r.Roles) == 1 && main.Segment == 0 && r.Within == "" {
		r.Within = main.Within
	}
	main.Within, main.Segment = "", 0
	r.Roles = []placement.Role{main}
	return r
}
