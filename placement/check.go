package placement

import "fmt"

// Check reports whether a shape could ever fit: on all known nodes, open or
// not, with no work on them and no bad GPU. The error names the limit, and wraps
// a *Blocked. It is nil if no node is known yet, or if the search ran out of
// budget. The answer is cached until the nodes or the topology change.
func (c *Cluster) Check(shape *Shape) error {
	e := c.entry(shape)
	if e == nil {
		return errUnknownShape
	}
	if e.checked != c.edition {
		e.checked, e.checkErr = c.edition, nil
		if s := c.begin(&c.empty, shape, 0); c.Len() > 0 && !s.find(Scope{}) {
			if b := s.diagnose(); b.Code != ReasonSearchLimit {
				e.checkErr = fmt.Errorf("it would not fit even on the empty cluster: %w", b)
			}
		}
	}
	return e.checkErr
}

// MinLeaves returns the fewest tier-0 domains that could hold a shape on the
// empty cluster of Check, and is cached likewise. It is 0 if there is no
// topology, or no place.
func (c *Cluster) MinLeaves(shape *Shape) int {
	e := c.entry(shape)
	if e == nil || c.layout.tree.Tiers() == 0 {
		return 0
	}
	if e.measured != c.edition {
		e.measured, e.minLeaves = c.edition, c.fewestLeaves(&c.empty, shape, Scope{})
	}
	return e.minLeaves
}

// fewestLeaves lowers the limit on leaves until the search fails.
func (c *Cluster) fewestLeaves(st *state, shape *Shape, scope Scope) int {
	fewest := 0
	for fewest != 1 {
		s := c.begin(st, shape, fewest-1)
		if !s.find(scope) {
			break
		}
		fewest = s.spread(0)
	}
	return fewest
}

// FitsIfEmptied reports whether Find would succeed if every allocation were
// released. Unlike Check, it minds closed nodes, bad GPUs and what others hold.
// It reads every node.
func (c *Cluster) FitsIfEmptied(shape *Shape, scope Scope) bool {
	if c.entry(shape) == nil {
		return false
	}
	// The empty cluster borrows the nodes' conditions for one search.
	swap := func(lend bool) {
		for i := range c.slots {
			s := &c.slots[i]
			if !c.live.nodes[i].present || s.open && s.bad|s.heldGPUs == 0 && s.held.equal(Resources{}) {
				continue
			}
			if ideal := (slot{s.spec, condition{open: true}}); lend {
				c.empty.restate(int32(i), &ideal, s)
			} else {
				c.empty.restate(int32(i), s, &ideal)
			}
		}
	}
	swap(true)
	defer swap(false)
	return c.begin(&c.empty, shape, scope.MaxLeaves).find(scope)
}
