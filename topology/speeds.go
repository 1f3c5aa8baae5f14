package topology

import (
	"cmp"
	"slices"
)

// speeds reports each cable that is slower than at least half of those that
// leave the same switch in the same direction.
func (a *auditor) speeds() {
	const toHosts, up, down = 0, 1, 2
	bundles := make([][3]speedCounts, len(a.switches))
	each := func(visit func(cable int32, lower, upper *speedCounts, host string, sw int32)) {
		for i := range int32(len(a.Cables)) {
			near, far := a.ends(i)
			n, f := a.vertexOf[near.Device], a.vertexOf[far.Device]
			switch {
			case a.Cables[i].Gbps == 0 || n < 0 || a.Devices[far.Device].Kind != Switch || !a.inTree(f):
			case a.Devices[near.Device].Kind == Adapter:
				visit(i, &bundles[f][toHosts], nil, a.hosts[n].name, f)
			case n != f && a.inTree(n):
				if cmp.Or(a.switches[n].level-a.switches[f].level, int(n-f)) > 0 {
					n, f = f, n
				}
				visit(i, &bundles[n][up], &bundles[f][down], "", n)
			}
		}
	}
	each(func(cable int32, lower, upper *speedCounts, _ string, _ int32) {
		if lower.add(a.Cables[cable].Gbps); upper != nil {
			upper.add(a.Cables[cable].Gbps)
		}
	})
	each(func(cable int32, peers, upper *speedCounts, host string, sw int32) {
		if peers.total == 1 && upper != nil {
			peers = upper
		}
		if c := a.Cables[cable]; c.Gbps < peers.median() {
			near, far := a.ends(cable)
			ends := []string{a.describe(near), a.describe(far)}
			if host == "" && a.vertexOf[far.Device] == sw {
				slices.Reverse(ends)
			}
			a.report(SlowLink, host, sw, "the cable from %s to %s runs at %g Gb/s, and its peers at %g", ends[0], ends[1], c.Gbps, peers.median())
		}
	})
}

// speedCounts is a histogram of cable speeds, fastest first.
type speedCounts struct {
	bins  []speedBin
	total int
}

type speedBin struct {
	gbps   float32
	cables int
}

func (c *speedCounts) add(gbps float32) {
	i := 0
	for i < len(c.bins) && c.bins[i].gbps > gbps {
		i++
	}
	if i == len(c.bins) || c.bins[i].gbps != gbps {
		c.bins = slices.Insert(c.bins, i, speedBin{gbps: gbps})
	}
	c.bins[i].cables++
	c.total++
}

func (c *speedCounts) median() float32 {
	seen := 0
	for _, b := range c.bins {
		if seen += b.cables; 2*seen >= c.total {
			return b.gbps
		}
	}
	return 0
}
