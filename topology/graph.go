package topology

import (
	"cmp"
	"fmt"
	"slices"
)

// graph is a fabric indexed for derivation. Switches are numbered in name
// order, so that no tie is broken by the order of the input.
type graph struct {
	*Fabric
	switches []vertex
	hosts    []vertex
	vertexOf []int32 // by device: its switch or wanted host, or -1
}

// vertex is a switch or a host.
type vertex struct {
	name  string
	links []link // to switches, sorted

	// Switches only.
	chassis  string
	domain   string // the name of the domain that it serves, once derived
	hosts    int    // wanted hosts on it
	adapters bool   // whether any adapter is on it, wanted or not
	level    int    // 0 for a leaf, else hops from the nearest leaf; -1 if none is reachable
}

// link is one cable, seen from one end.
type link struct{ to, cable int32 }

func newGraph(f *Fabric, keep func(string) bool) (*graph, error) {
	for i, c := range f.Cables {
		if min(c.A.Device, c.B.Device) < 0 || int(max(c.A.Device, c.B.Device)) >= len(f.Devices) {
			return nil, fmt.Errorf("cable %d joins devices %d and %d, but there are %d", i, c.A.Device, c.B.Device, len(f.Devices))
		}
	}
	g := &graph{Fabric: f, vertexOf: make([]int32, len(f.Devices))}
	for i := range g.vertexOf {
		g.vertexOf[i] = -1
	}
	if err := g.addSwitches(); err != nil {
		return nil, err
	}
	g.addHosts(keep)
	g.connect()
	g.findLeaves()
	if g.collapseChassis() {
		g.connect()
	}
	g.measureLevels()
	return g, nil
}

func (g *graph) addSwitches() error {
	var devices []int
	uses := map[string]int{}
	for i := range g.Devices {
		if d := &g.Devices[i]; d.Kind == Switch {
			devices = append(devices, i)
			uses[d.Name]++
		}
	}
	type named struct {
		name   string
		device int
	}
	order := make([]named, len(devices))
	for i, device := range devices {
		switch d := &g.Devices[device]; {
		case d.Name == "":
			order[i] = named{d.ID, device}
		case uses[d.Name] > 1:
			order[i] = named{d.Name + "-" + d.ID, device}
		default:
			order[i] = named{d.Name, device}
		}
	}
	slices.SortFunc(order, func(a, b named) int { return CompareNames(a.name, b.name) })
	g.switches = make([]vertex, len(order))
	for i, s := range order {
		if s.name == "" || i > 0 && s.name == order[i-1].name {
			return fmt.Errorf("switch %q has no id of its own", s.name)
		}
		g.switches[i] = vertex{name: s.name, chassis: g.Devices[s.device].Chassis}
		g.vertexOf[s.device] = int32(i)
	}
	return nil
}

// addHosts makes one host of the adapters whose host names differ only in
// letter case, or in that one is the only full form of the other.
func (g *graph) addHosts(keep func(string) bool) {
	index := make(map[string]int32, len(g.Devices)/8)
	var names []string
	for i := range g.Devices {
		d := &g.Devices[i]
		if d.Kind != Adapter || d.Host == "" {
			continue
		}
		n, ok := index[d.Host]
		if !ok {
			n, index[d.Host] = int32(len(names)), int32(len(names))
			names = append(names, d.Host)
		}
		g.vertexOf[i] = n
	}
	canonical := canonicalNames(names)
	hostOf := make([]int32, len(names))
	g.hosts = make([]vertex, 0, len(names))
	for i, name := range names {
		if hostOf[i] = -1; canonical[i] == i && (keep == nil || keep(name)) {
			hostOf[i] = int32(len(g.hosts))
			g.hosts = append(g.hosts, vertex{name: name})
		}
	}
	for i, n := range g.vertexOf {
		if n >= 0 && g.Devices[i].Kind == Adapter {
			g.vertexOf[i] = hostOf[canonical[n]]
		}
	}
}

// connect fills in every vertex's links, from one allocation.
func (g *graph) connect() {
	each := func(visit func(from int, l link)) {
		for i, c := range g.Cables {
			a, b := c.A.Device, c.B.Device
			if g.Devices[b].Kind != Switch {
				a, b = b, a
			}
			from, to := g.vertexOf[a], g.vertexOf[b]
			switch kind := g.Devices[a].Kind; {
			case g.Devices[b].Kind != Switch:
			case kind == Adapter:
				if g.switches[to].adapters = true; from >= 0 {
					visit(len(g.switches)+int(from), link{to, int32(i)})
				}
			case kind == Switch && from != to:
				visit(int(from), link{to, int32(i)})
				visit(int(to), link{from, int32(i)})
			}
		}
	}
	ends := make([]int32, len(g.switches)+len(g.hosts)+1)
	each(func(from int, _ link) { ends[from+1]++ })
	for i := 1; i < len(ends); i++ {
		ends[i] += ends[i-1]
	}
	links := make([]link, ends[len(ends)-1])
	each(func(from int, l link) { links[ends[from]] = l; ends[from]++ })

	start := int32(0)
	for i, end := range ends[:len(ends)-1] {
		own := links[start:end:end]
		slices.SortFunc(own, func(a, b link) int { return cmp.Compare(a.to, b.to) })
		if start = end; i < len(g.switches) {
			g.switches[i].links = own
		} else {
			g.hosts[i-len(g.switches)].links = own
		}
	}
}

// peers yields each switch that the vertex is cabled to, with those cables.
func (v *vertex) peers(yield func(to int32, cables []link) bool) {
	for rest := v.links; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].to == rest[0].to {
			n++
		}
		if !yield(rest[0].to, rest[:n]) {
			return
		}
		rest = rest[n:]
	}
}

// findLeaves gives level 0 to each switch with hosts, unless it is a spine that
// has a few. Such a spine gives itself away by being cabled to leaves.
func (g *graph) findLeaves() {
	for i := range g.hosts {
		for s := range g.hosts[i].peers {
			g.switches[s].hosts++
		}
	}
	withHosts := make([]int, len(g.switches)) // neighbours that have hosts
	without := make([]int, len(g.switches))
	for i := range g.switches {
		for s := range g.switches[i].peers {
			if g.switches[s].hosts > 0 {
				withHosts[i]++
			} else {
				without[i]++
			}
		}
	}
	for i := range g.switches {
		v := &g.switches[i]
		if v.level = -1; v.hosts == 0 {
			continue
		}
		leafier, uplinked := 0, false
		for s := range v.peers {
			n := &g.switches[s]
			// Half as many hosts again for each such neighbour. In a mesh of
			// equal switches, none is a spine.
			if n.hosts > 0 && 2*n.hosts*withHosts[i] >= 3*v.hosts*withHosts[s] {
				leafier++
			}
			uplinked = uplinked || n.hosts > v.hosts && without[s] > 0
		}
		// A spine of two leaves that has lost one of them has one neighbour.
		lone := withHosts[i] == 1 && without[i] == 0 && uplinked
		if v.level = 0; lone || leafier >= 2 && 2*leafier > withHosts[i] {
			v.level = 1
		}
	}
}

// collapseChassis makes one switch of a director's chips, other than those that
// are leaves. Which line card an uplink lands on says nothing about locality.
func (g *graph) collapseChassis() (changed bool) {
	first := map[string]int32{}
	for i, s := range g.vertexOf {
		if g.Devices[i].Kind != Switch || g.switches[s].chassis == "" || g.switches[s].level == 0 {
			continue
		}
		if f, ok := first[g.switches[s].chassis]; !ok || s < f {
			first[g.switches[s].chassis] = s
		}
	}
	for i, s := range g.vertexOf {
		if g.Devices[i].Kind != Switch || g.switches[s].chassis == "" || g.switches[s].level == 0 {
			continue
		}
		chip := &g.switches[s]
		f := first[chip.chassis]
		if g.switches[f].name = chip.chassis; f != s {
			g.switches[f].level = max(g.switches[f].level, chip.level)
			g.vertexOf[i], chip.level, changed = f, -1, true
		}
	}
	return changed
}

func (g *graph) measureLevels() {
	var queue []int32
	for level := range 2 {
		for i := range g.switches {
			if g.switches[i].level == level {
				queue = append(queue, int32(i))
			}
		}
	}
	for i := 0; i < len(queue); i++ {
		v := &g.switches[queue[i]]
		for s := range v.peers {
			if g.switches[s].level < 0 {
				g.switches[s].level = v.level + 1
				queue = append(queue, s)
			}
		}
	}
}

// switchesAt returns, for each vertex, its neighbours at one level.
func (g *graph) switchesAt(level int, vertices []vertex) [][]int32 {
	total := 0
	for i := range vertices {
		total += len(vertices[i].links)
	}
	all := make([]int32, 0, total)
	sets := make([][]int32, len(vertices))
	for i := range vertices {
		start := len(all)
		for s := range vertices[i].peers {
			if g.switches[s].level == level {
				all = append(all, s)
			}
		}
		sets[i] = slices.Clip(all[start:])
	}
	return sets
}
