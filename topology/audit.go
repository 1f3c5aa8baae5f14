package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// auditor finds faults in a fabric. It has no plan to compare with, so each
// host, switch and cable is compared with its peers.
type auditor struct {
	*derivation
	findings []Finding
}

func (d *derivation) audit(keep func(string) bool) []Finding {
	a := auditor{derivation: d}
	for _, f := range d.Findings {
		if keep == nil || f.Node == "" || keep(f.Node) {
			a.findings = append(a.findings, f)
		}
	}
	a.unnamedAdapters(keep != nil)
	a.hostCables()
	a.lostLeaves()
	for level := range d.tiers - 1 {
		a.uplinkCables(level)
	}
	a.speeds()
	return a.findings
}

func (a *auditor) report(code Code, node string, sw int32, format string, args ...any) {
	f := Finding{Code: code, Node: node, Message: fmt.Sprintf(format, args...)}
	if sw >= 0 {
		f.Switch, f.Domain = a.switches[sw].name, a.switches[sw].domain
	}
	a.findings = append(a.findings, f)
}

// inTree reports whether a switch carries the wanted hosts' traffic.
func (a *auditor) inTree(s int32) bool {
	v := &a.switches[s]
	return v.level >= 0 && v.level < a.tiers && (v.level < 2 || !v.adapters)
}

// ends returns a cable's ends, with a switch second if either is one.
func (a *auditor) ends(cable int32) (near, far Port) {
	c := &a.Cables[cable]
	if a.Devices[c.B.Device].Kind != Switch {
		return c.B, c.A
	}
	return c.A, c.B
}

func (a *auditor) rail(l link) string {
	near, _ := a.ends(l.cable)
	return a.Devices[near.Device].Name
}

func (a *auditor) describe(p Port) string {
	d := &a.Devices[p.Device]
	if d.Kind == Adapter {
		return strings.TrimSpace(a.hosts[a.vertexOf[p.Device]].name + " " + d.Name)
	}
	if p.Number == 0 {
		return fmt.Sprintf("%q", a.switches[a.vertexOf[p.Device]].name)
	}
	return fmt.Sprintf("%q port %d", a.switches[a.vertexOf[p.Device]].name, p.Number)
}

func (a *auditor) unnamedAdapters(filtered bool) {
	for i := range a.Cables {
		near, far := a.ends(int32(i))
		if d := &a.Devices[near.Device]; d.Kind == Adapter && d.Host == "" && a.Devices[far.Device].Kind == Switch {
			if s := a.vertexOf[far.Device]; !filtered || a.inTree(s) {
				a.report(UnnamedAdapter, "", s, "adapter %s on %s names no host: it says %q", d.ID, a.describe(far), d.Name)
			}
		}
	}
}

// norm is the usual number of cables from a member of a group to one switch.
type norm struct {
	to     int32
	cables int
}

// norms returns the switches that at least half of a group's members have.
func norms(g group, vertices []vertex) []norm {
	const most = 64
	histograms := make([][most + 1]int32, len(g.main))
	for _, m := range g.members {
		i := 0
		for s, cables := range vertices[m].peers {
			for i < len(g.main) && g.main[i] < s {
				i++
			}
			if i < len(g.main) && g.main[i] == s {
				histograms[i][min(len(cables), most)]++
			}
		}
	}
	var usual []norm
	for i, s := range g.main {
		for n, atLeast := most, 0; n > 0; n-- {
			if atLeast += int(histograms[i][n]); 2*atLeast >= len(g.members) {
				usual = append(usual, norm{s, n})
				break
			}
		}
	}
	return usual
}

// shortfall returns the norms that a vertex does not meet, each with the number
// of cables that it lacks, and whether that is half of them or more.
func shortfall(v *vertex, usual []norm) (lacks []norm, major bool) {
	missing, total, i := 0, 0, 0
	for _, n := range usual {
		have := 0
		for ; i < len(v.links) && v.links[i].to <= n.to; i++ {
			if v.links[i].to == n.to {
				have++
			}
		}
		if total += n.cables; have < n.cables {
			lacks, missing = append(lacks, norm{n.to, n.cables - have}), missing+n.cables-have
		}
	}
	return lacks, 2*missing >= total
}

// outsiders returns a test of whether a name is unlike one that most of a group
// share. A login node among compute nodes is not short of cables.
func outsiders(g group, vertices []vertex) func(name string) bool {
	common := sync.OnceValue(func() string {
		kinds := map[string]int{}
		for _, m := range g.members {
			kind := stem(vertices[m].name)
			if kinds[kind]++; 2*kinds[kind] > len(g.members) {
				return kind
			}
		}
		return ""
	})
	return func(name string) bool { return common() != "" && stem(name) != common() }
}

// owners returns, by switch, one more than the index of the only group that it
// serves, or 0.
func (a *auditor) owners(groups []group) []int {
	owner := make([]int, len(a.switches))
	for i, g := range groups {
		for _, s := range g.own {
			owner[s] = i + 1
		}
	}
	return owner
}

func (a *auditor) hostCables() {
	owner, rails := a.owners(a.racks), a.railsOfLeaves()
	for i, rack := range a.racks {
		usual, outsider := norms(rack, a.hosts), outsiders(rack, a.hosts)
		for _, h := range rack.members {
			host := &a.hosts[h]
			for j, l := range host.links {
				rail := a.rail(l)
				_, far := a.ends(l.cable)
				switch {
				case a.switches[l.to].level > 0:
					a.report(Miswired, host.name, l.to, "%s %s is cabled to %s, which is not a leaf", host.name, rail, a.describe(far))
				case owner[l.to] != i+1 && owner[l.to] != 0 && !slices.Contains(rack.main, l.to):
					a.report(Miswired, host.name, l.to, "%s %s is cabled to %s, a leaf of another group than its own, %q",
						host.name, rail, a.describe(far), a.home[h].name)
				case rails[l.to] != rail && rails[l.to] != "" && rail != "":
					if k := slices.IndexFunc(rack.main, func(s int32) bool { return rails[s] == rail }); k >= 0 {
						a.report(Miswired, host.name, l.to, "%s %s is cabled to %s, which serves rail %s; its peers use %q",
							host.name, rail, a.describe(far), rails[l.to], a.switches[rack.main[k]].name)
					}
				}
				if rails[l.to] != rail || j > 0 && host.links[j-1].to == l.to {
					a.twinAdapters(host, l)
				}
			}
			if lacks, major := shortfall(host, usual); len(lacks) > 0 && (!major || !outsider(host.name)) {
				for _, n := range lacks {
					a.missingRails(host, rack, n.to)
				}
			}
		}
	}
}

// twinAdapters reports two adapters with one name: two machines with one name.
func (a *auditor) twinAdapters(host *vertex, l link) {
	near, _ := a.ends(l.cable)
	for _, other := range host.links {
		if end, _ := a.ends(other.cable); end.Device != near.Device && end.Number == near.Number && a.rail(l) != "" && a.rail(other) == a.rail(l) {
			a.report(Conflict, host.name, -1, "several adapters call themselves %q; they may be in different machines", host.name+" "+a.rail(l))
			return
		}
	}
}

// railsOfLeaves returns, by switch, the name that most of its adapters have.
func (a *auditor) railsOfLeaves() []string {
	rails, lead := make([]string, len(a.switches)), make([]int, len(a.switches))
	each := func(visit func(s int32, rail string)) {
		for i := range a.Cables {
			near, far := a.ends(int32(i))
			if d := &a.Devices[near.Device]; d.Kind == Adapter && a.vertexOf[near.Device] >= 0 && a.Devices[far.Device].Kind == Switch {
				visit(a.vertexOf[far.Device], d.Name)
			}
		}
	}
	vote := func(s int32, rail string) {
		if rails[s] == rail {
			lead[s]++
		} else {
			lead[s]--
		}
	}
	each(func(s int32, rail string) { // Boyer and Moore's majority vote
		if lead[s] == 0 {
			rails[s] = rail
		}
		vote(s, rail)
	})
	clear(lead)
	each(vote)
	for s := range rails {
		if lead[s] <= 0 {
			rails[s] = ""
		}
	}
	return rails
}

// missingRails reports a host that has too few cables to a leaf, unless the
// cable is known to be elsewhere.
func (a *auditor) missingRails(host *vertex, rack group, leaf int32) {
	uses := map[string]int{}
	for _, h := range rack.members {
		for _, l := range a.hosts[h].links {
			if l.to == leaf {
				uses[a.rail(l)]++
			}
		}
	}
	var rails []string
	moved := false
	for rail, n := range uses {
		if 2*n < len(rack.members) || rail == "" {
			continue
		}
		if i := slices.IndexFunc(host.links, func(l link) bool { return a.rail(l) == rail }); i < 0 {
			rails = append(rails, rail)
		} else if host.links[i].to != leaf {
			moved = true
		}
	}
	slices.SortFunc(rails, CompareNames)
	switch name := a.switches[leaf].name; {
	case len(rails) > 0:
		a.report(MissingLink, host.name, leaf, "%s has no cable on rail %s to %q", host.name, strings.Join(rails, ", "), name)
	case !moved || len(host.links) < len(rack.main):
		a.report(MissingLink, host.name, leaf, "%s has fewer cables to %q than its peers", host.name, name)
	}
}

// lostLeaves reports a rack with fewer leaves than most racks of like hosts. No
// host there differs from its peers, since all lack the same rail.
func (a *auditor) lostLeaves() {
	kinds, counts := make([]string, len(a.racks)), map[string][]int{}
	for i, rack := range a.racks {
		first := slices.MinFunc(rack.members, func(x, y int32) int { return cmp.Compare(a.hosts[x].name, a.hosts[y].name) })
		kinds[i] = stem(a.hosts[first].name)
		counts[kinds[i]] = append(counts[kinds[i]], len(rack.main))
	}
	for _, c := range counts {
		slices.Sort(c)
	}
	for i, rack := range a.racks {
		if c := counts[kinds[i]]; len(rack.main) < c[len(c)/2] {
			a.report(MissingLink, "", rack.own[0], "the hosts of %q are on %d leaves, where their peers are on %d",
				a.switches[rack.own[0]].name, len(rack.main), c[len(c)/2])
		}
	}
}

// uplinkCables compares the uplinks of each switch of a level with those of the
// switches that go up to the same place.
func (a *auditor) uplinkCables(level int) {
	var lower []vertex
	var ids []int32
	var totals []int
	for i, v := range a.switches {
		if v.level != level || !a.inTree(int32(i)) {
			continue
		}
		v.links = slices.DeleteFunc(slices.Clone(v.links), func(l link) bool { return a.switches[l.to].level != level+1 || !a.inTree(l.to) })
		lower, ids, totals = append(lower, v), append(ids, int32(i)), append(totals, len(v.links))
	}
	slices.Sort(totals)
	sets := a.switchesAt(level+1, lower)
	groups := summarise(cluster(sets, len(a.switches)), sets, len(a.switches))
	owner := a.owners(groups)
	unlikeLevel := outsiders(group{members: newUnionFind(len(lower))}, lower)
	for i, g := range groups {
		usual, outsider := norms(g, lower), outsiders(g, lower)
		for _, m := range g.members {
			v := &lower[m]
			for s := range v.peers {
				if owner[s] != i+1 && owner[s] != 0 && !slices.Contains(g.main, s) {
					a.report(Miswired, "", ids[m], "%q has an uplink to %q, which its peers do not use", v.name, a.switches[s].name)
				}
			}
			if lacks, major := shortfall(v, usual); len(lacks) > 0 && (!major || !outsider(v.name)) {
				for _, n := range lacks {
					a.report(MissingLink, "", ids[m], "%q lacks %s to %q", v.name, count(n.cables, "uplink"), a.switches[n.to].name)
				}
			}
			// A switch with no peers can only be compared with its whole level.
			if want := totals[len(totals)/2]; len(g.members) == 1 && len(v.links) < want && !unlikeLevel(v.name) {
				a.report(MissingLink, "", ids[m], "%q has %s, where most have %d", v.name, count(len(v.links), "uplink"), want)
			}
		}
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
