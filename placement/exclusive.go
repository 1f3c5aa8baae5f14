package placement

import (
	"fmt"
	"iter"
)

// fenced yields the domains that a gang has to itself. One may come twice, and
// is then locked twice.
func (c *Cluster) fenced(shape *Shape, workers []Worker) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		previous := int32(-1)
		for _, w := range workers {
			d := c.layout.realDomain(c.live.nodes[w.Node.Index()].pos, shape.exclusive)
			if d >= 0 && d != previous && !yield(d) {
				return
			}
			previous = d
		}
	}
}

// checkAlone refuses the workers of an exclusive gang if others are in their
// domains. It passes over those that have no node.
func (c *Cluster) checkAlone(shape *Shape, workers []Worker) error {
	previous := int32(-1)
	for _, w := range workers {
		n := c.node(w.Node)
		if n == nil {
			continue
		}
		d := c.layout.realDomain(n.pos, shape.exclusive)
		if d < 0 || d == previous {
			continue
		}
		previous = d
		for _, part := range c.layout.domains[d].parts {
			for _, i := range c.order[part.lo:part.hi] {
				if c.live.nodes[i].workers > 0 {
					return fmt.Errorf("%w: node %q has other work in a %s domain that cannot be shared", ErrConflict, c.slots[i].spec.Name, shape.exclusive)
				}
			}
		}
	}
	return nil
}

// fence locks (sign 1) or unlocks (sign -1) the nodes of a gang's exclusive domains.
func (c *Cluster) fence(shape *Shape, workers []Worker, sign int32) {
	if shape.exclusive != noTier {
		c.lockDomains(shape, workers, sign)
	}
}

func (c *Cluster) lockDomains(shape *Shape, workers []Worker, sign int32) {
	for d := range c.fenced(shape, workers) {
		for _, part := range c.layout.domains[d].parts {
			for _, i := range c.order[part.lo:part.hi] {
				n := &c.live.nodes[i]
				n.locks += sign
				c.live.update(i, n)
			}
		}
	}
}

func (c *Cluster) fenceAll(sign int32) {
	for i := range c.allocations.records {
		if r := &c.allocations.records[i]; r.live {
			c.fence(r.shape, r.workers, sign)
		}
	}
}

// fencesAt returns the number of locks that an exclusive gang has on a position.
func (c *Cluster) fencesAt(r *record, pos int32) (locks int32) {
	own := c.layout.realDomain(pos, r.shape.exclusive)
	for d := range c.fenced(r.shape, r.workers) {
		if d == own {
			locks++
		}
	}
	return locks
}
