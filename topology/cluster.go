package topology

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// cluster partitions members, which are hosts or lower domains, by the sets of
// switches that they are cabled to. Each set is sorted, and a member with an
// empty set stays alone.
//
// Requiring equal sets would split a rack over one dead cable. Joining all sets
// that overlap would make one rack of a cluster over one storage leaf or stray
// cable. So sets are joined when they mostly agree, and what is left is judged
// by who has most of each switch.
func cluster(sets [][]int32, switches int) unionFind {
	c := clustering{
		groups:   newUnionFind(len(sets)),
		attached: make([]int, switches),
		founders: make([][]*class, switches),
	}
	classes := c.classify(sets)
	founders := c.joinSimilar(classes)
	c.markOwners(classes)
	c.joinNested(founders)
	c.joinStrays(founders)
	return c.groups
}

type clustering struct {
	groups   unionFind
	attached []int      // by switch: its members
	founders [][]*class // by switch: the founders that have it
	matches  []*class
}

// class is the members that have one set.
type class struct {
	set     []int32
	member  int32 // any one of them
	size    int
	founder *class // the similar class that it joined, or itself
	settled bool   // it is a group in its own right

	// How it compares with the class last passed to overlapping.
	shared   int // switches in common
	smallest int // members on the least used of them
}

// classify returns the classes, most trustworthy first.
func (c *clustering) classify(sets [][]int32) []*class {
	var classes []*class
	var key []byte
	byKey := map[string]*class{}
	for member, set := range sets {
		if len(set) == 0 {
			continue
		}
		key = key[:0]
		for _, s := range set {
			key = binary.LittleEndian.AppendUint32(key, uint32(s))
			c.attached[s]++
		}
		k := byKey[string(key)]
		if k == nil {
			k = &class{set: set, member: int32(member)}
			byKey[string(key)], classes = k, append(classes, k)
		}
		k.size++
		c.groups.union(k.member, int32(member))
	}
	slices.SortFunc(classes, func(a, b *class) int {
		return cmp.Or(b.size-a.size, len(b.set)-len(a.set), slices.Compare(a.set, b.set))
	})
	return classes
}

// overlapping returns the other founders that share a switch with k. The result
// is valid until the next call.
func (c *clustering) overlapping(k *class) []*class {
	for _, f := range c.matches {
		f.shared = 0
	}
	c.matches = c.matches[:0]
	for _, s := range k.set {
		for _, f := range c.founders[s] {
			if f == k {
				continue
			}
			if f.shared++; f.shared == 1 {
				f.smallest, c.matches = c.attached[s], append(c.matches, f)
			}
			f.smallest = min(f.smallest, c.attached[s])
		}
	}
	return c.matches
}

// joinSimilar puts each class with an earlier one with which it shares more
// than half of their switches, and returns the classes that found none.
func (c *clustering) joinSimilar(classes []*class) (founders []*class) {
	for _, k := range classes {
		for _, f := range c.overlapping(k) {
			if 2*f.shared > max(len(k.set), len(f.set)) && (k.founder == nil || f.shared > k.founder.shared) {
				k.founder = f
			}
		}
		if k.founder != nil {
			c.groups.union(k.member, k.founder.member)
			continue
		}
		k.founder, founders = k, append(founders, k)
		for _, s := range k.set {
			c.founders[s] = append(c.founders[s], k)
		}
	}
	return founders
}

// markOwners settles each founder whose group has most of some switch.
func (c *clustering) markOwners(classes []*class) {
	held := map[[2]int32]int{}
	for _, k := range classes {
		for _, s := range k.set {
			key := [2]int32{k.founder.member, s}
			if held[key] += k.size; 2*held[key] > c.attached[s] {
				k.founder.settled = true
			}
		}
	}
}

// joinNested joins two owners when one's switches are among the other's and
// neither has another such partner: a rack where few hosts have a second rail.
func (c *clustering) joinNested(founders []*class) {
	partners := map[*class][]*class{}
	for _, k := range founders {
		for _, f := range c.overlapping(k) {
			if k.settled && f.settled && nested(k, f) {
				partners[k] = append(partners[k], f)
			}
		}
	}
	for k, others := range partners {
		if len(others) == 1 && len(partners[others[0]]) == 1 {
			c.groups.union(k.member, others[0].member)
		}
	}
}

// nested needs f to have come from overlapping(k).
func nested(k, f *class) bool { return f.shared == min(len(k.set), len(f.set)) }

// joinStrays puts each founder that owns no switch with the group that it is
// nearest to. Among equals the less used switch decides, as a compute leaf has
// fewer hosts than a storage leaf.
func (c *clustering) joinStrays(founders []*class) {
	for _, k := range founders {
		if k.settled {
			continue
		}
		var best *class
		containers := 0
		for _, f := range c.overlapping(k) {
			if !f.settled {
				continue
			}
			if f.shared == len(k.set) {
				containers++
			}
			if best == nil || nearer(k, f, best) {
				best = f
			}
		}
		// With several containers, k has nothing but switches that groups share.
		if best == nil || containers > 1 || !nested(k, best) && c.hasFreeSwitch(k, best.smallest) {
			k.settled = true
		} else {
			c.groups.union(k.member, best.member)
		}
	}
}

func nearer(k, a, b *class) bool {
	if a.shared != b.shared {
		return a.shared > b.shared
	}
	if nested(k, a) != nested(k, b) {
		return nested(k, a)
	}
	// Equal but for their sizes, which one cable can change, a straddler stays
	// with the first.
	return !nested(k, a) && a.smallest < b.smallest
}

// hasFreeSwitch reports whether k has a switch with at most limit members that
// no settled group has.
func (c *clustering) hasFreeSwitch(k *class, limit int) bool {
	return slices.ContainsFunc(k.set, func(s int32) bool {
		return c.attached[s] <= limit && !slices.ContainsFunc(c.founders[s], func(f *class) bool { return f.settled })
	})
}

// group is one part of a partition, and the switches that serve it.
type group struct {
	members []int32
	main    []int32 // the switches that most members have, sorted
	own     []int32 // those that are main to no other group; all of them if none is
}

// summarise returns the groups of a partition, in order of their first members.
func summarise(partition unionFind, sets [][]int32, switches int) []group {
	var groups []group
	index := make([]int32, len(sets))
	for m := range sets {
		root := partition.find(int32(m))
		if int(root) == m {
			index[m], groups = int32(len(groups)), append(groups, group{})
		}
		g := &groups[index[root]]
		g.members = append(g.members, int32(m))
	}

	count := make([]int, switches)
	served := make([]int, switches)
	var seen []int32
	for i := range groups {
		g, most := &groups[i], 0
		for _, m := range g.members {
			for _, s := range sets[m] {
				if count[s]++; count[s] == 1 {
					seen = append(seen, s)
				}
				most = max(most, count[s])
			}
		}
		for _, s := range seen {
			// The second test keeps a switch that has lost one of two members.
			if 2*count[s] > most || count[s] >= most-1 {
				g.main = append(g.main, s)
				served[s]++
			}
			count[s] = 0
		}
		slices.Sort(g.main)
		seen = seen[:0]
	}
	for i := range groups {
		g := &groups[i]
		if g.own = slices.DeleteFunc(slices.Clone(g.main), func(s int32) bool { return served[s] > 1 }); len(g.own) == 0 {
			g.own = g.main
		}
	}
	return groups
}
