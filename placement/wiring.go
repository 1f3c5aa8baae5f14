package placement

import (
	"math"
	"math/bits"

	"github.com/allot-sched/allot/topology"
)

// tableGPUs is the most GPUs for which every choice is worked out in advance.
const tableGPUs = 8

// wiring knows which of a node's GPUs are near each other. Nodes that are built
// alike share one.
type wiring struct {
	gpus     int
	distance []byte                 // between each pair
	best     [][tableGPUs + 1]uint8 // by free set and number wanted; nil for larger nodes
}

func newWirings(tree *topology.Tree) []*wiring {
	var out []*wiring
	shared := map[string]*wiring{}
	for pos, n := range tree.Nodes() {
		if n.Inside == nil || len(n.Inside.GPUs) < 2 {
			continue
		}
		gpus := min(len(n.Inside.GPUs), MaxGPUsPerNode)
		distance := make([]byte, gpus*gpus)
		for i := range gpus {
			for j := range i {
				d := gpuDistance(n.Inside, i, j)
				distance[i*gpus+j], distance[j*gpus+i] = d, d
			}
		}
		if shared[string(distance)] == nil {
			shared[string(distance)] = newWiring(gpus, distance)
		}
		out = extend(out, tree.Len())
		out[pos] = shared[string(distance)]
	}
	return out
}

// gpuDistance puts any NVLink before any PCIe path, and more links before
// fewer. The PCIe path, or else the NUMA nodes, break ties.
func gpuDistance(in *topology.Inside, i, j int) byte {
	peer := in.Between(i, j)
	pcie := peer.PCIe
	if pcie == topology.DistanceUnknown {
		pcie = topology.DistanceSystem
		if numa := in.GPUs[i].NUMA; numa >= 0 && numa == in.GPUs[j].NUMA {
			pcie = topology.DistanceNUMA
		}
	}
	if peer.NVLinks <= 0 {
		return 240 + byte(pcie)
	}
	return byte(8*(18-min(peer.NVLinks, 18))) + byte(pcie)
}

func newWiring(gpus int, distance []byte) *wiring {
	w := &wiring{gpus: gpus, distance: distance}
	if gpus > tableGPUs {
		return w
	}
	spread := make([]int, 1<<gpus)
	for set := range spread {
		spread[set] = w.spread(GPUSet(set))
	}
	w.best = make([][tableGPUs + 1]uint8, 1<<gpus)
	for free := range w.best {
		var costs [tableGPUs + 1]int
		for set := free; set > 0; set = (set - 1) & free {
			// Among equally close sets, leave the closest behind.
			n, cost := GPUSet(set).Len(), spread[set]<<16+spread[free&^set]
			if w.best[free][n] == 0 || cost <= costs[n] {
				w.best[free][n], costs[n] = uint8(set), cost
			}
		}
	}
	return w
}

// reach adds up the distances from one GPU to a set.
func (w *wiring) reach(gpu int, set GPUSet) int {
	sum := 0
	for other := range set.All() {
		sum += int(w.distance[gpu*w.gpus+other])
	}
	return sum
}

// spread adds up the distances between all pairs of a set, twice.
func (w *wiring) spread(set GPUSet) int {
	sum := 0
	for gpu := range set.All() {
		sum += w.reach(gpu, set)
	}
	return sum
}

// grow builds a close set around each free GPU in turn, and returns the closest.
func (w *wiring) grow(free GPUSet, n int) GPUSet {
	best, bestCost := GPUSet(0), math.MaxInt
	for seed := range free.All() {
		set := GPUSet(1) << seed
		for set.Len() < n {
			next, nearest := 0, math.MaxInt
			for gpu := range (free &^ set).All() {
				if d := w.reach(gpu, set); d < nearest {
					next, nearest = gpu, d
				}
			}
			set |= 1 << next
		}
		if cost := w.spread(set)<<24 + w.spread(free&^set); cost < bestCost {
			best, bestCost = set, cost
		}
	}
	return best
}

// chooseGPUs picks n of a node's free GPUs: the nearest to each other if the
// node's inside is known, and else the lowest.
func (l *layout) chooseGPUs(pos int32, free GPUSet, n int) GPUSet {
	if int(pos) < len(l.wirings) && n > 0 {
		if w := l.wirings[pos]; w != nil && bits.Len64(uint64(free)) <= w.gpus {
			if w.best != nil {
				return GPUSet(w.best[free][n])
			}
			return w.grow(free, n)
		}
	}
	rest := free
	for range n {
		rest &= rest - 1
	}
	return free &^ rest
}
