package placement

import (
	"cmp"
	"fmt"
	"strings"
)

// Reason is a stable code for why a gang does not fit.
type Reason string

// The reasons. Need and Have count workers unless another unit is named.
const (
	// Fits means that the gang does fit.
	Fits Reason = ""
	// UnknownShape: the shape is of another cluster, or has been forgotten.
	UnknownShape Reason = "unknown-shape"
	// NoSuchTier: the topology lacks the Tier that the request names.
	NoSuchTier Reason = "no-such-tier"
	// Unmatched: there is room, but the role's selector, tolerations or list of
	// nodes to avoid rule it out.
	Unmatched Reason = "unmatched"
	// TooFewGPUs: too few GPUs are free. Need and Have count GPUs.
	TooFewGPUs Reason = "too-few-gpus"
	// Fragmented: enough GPUs are free, but too few nodes have all that one
	// worker needs. Resource names what they lack most.
	Fragmented Reason = "fragmented"
	// OutOfScope: it would fit but for the scope's Avoid or Only.
	OutOfScope Reason = "out-of-scope"
	// TooSpread: it would fit but for the scope's MaxLeaves. Need and Have count
	// leaves.
	TooSpread Reason = "too-spread"
	// NotExclusive: idle domains of the Tier have too little room.
	NotExclusive Reason = "not-exclusive"
	// MixedLabel: no one value of the Label has enough room.
	MixedLabel Reason = "mixed-label"
	// NoDomain: no one domain of the Tier, or without a Tier no one fabric, has
	// enough room. Domain has the most.
	NoDomain Reason = "no-domain"
	// NoSegments: domains of the Tier hold too few whole segments. Need and Have
	// count segments.
	NoSegments Reason = "no-segments"
	// NoCombination: each need can be met alone, and not all together.
	NoCombination Reason = "no-combination"
	// SearchLimit: the search for several roles ran out of budget, so the gang
	// may fit after all.
	SearchLimit Reason = "search-limit"
)

// Blocked explains why a gang does not fit. Reason says which fields are set.
type Blocked struct {
	Reason   Reason `json:"reason"`
	Role     string `json:"role,omitzero"` // its name or else its index; empty for an only role without a name
	Selector string `json:"selector,omitzero"`
	Resource string `json:"resource,omitzero"` // "GPUs", "CPU", "memory", "whole nodes" or a named one
	Label    string `json:"label,omitzero"`
	Tier     string `json:"tier,omitzero"`
	Domain   string `json:"domain,omitzero"`
	Need     int    `json:"need,omitzero"`
	Have     int    `json:"have,omitzero"`
}

// Error is String.
func (b *Blocked) Error() string { return b.String() }

// String gives the explanation as a phrase.
func (b Blocked) String() string {
	if b.Role != "" {
		return fmt.Sprintf("role %q: %s", b.Role, b.cause())
	}
	return b.cause()
}

func (b Blocked) cause() string {
	room := fmt.Sprintf("room for %d of %s", b.Have, plural(b.Need, "worker"))
	switch b.Reason {
	case Fits:
		return "it fits"
	case UnknownShape:
		return errUnknownShape.Error()
	case NoSuchTier:
		return fmt.Sprintf("the topology has no %s domains", b.Tier)
	case Unmatched:
		if b.Selector == "" {
			return "nodes that it tolerates and does not avoid have " + room
		}
		return fmt.Sprintf("nodes that match %q and admit it have %s", b.Selector, room)
	case TooFewGPUs:
		return fmt.Sprintf("it needs %s, and there is room for %d", plural(b.Need, "GPU"), b.Have)
	case Fragmented:
		return fmt.Sprintf("the nodes have %s, for lack of %s", room, b.Resource)
	case OutOfScope:
		return "the room that it needs is on nodes that it may not use now"
	case TooSpread:
		return fmt.Sprintf("it would span %d leaves, and may span %d", b.Need, b.Have)
	case NotExclusive:
		return fmt.Sprintf("idle %s domains have %s", b.Tier, room)
	case MixedLabel:
		return fmt.Sprintf("nodes with one value of label %q have at most %s", b.Label, room)
	case NoDomain:
		return fmt.Sprintf("the best %s has %s", strings.TrimSpace(cmp.Or(b.Tier, "network")+" domain "+b.Domain), room)
	case NoSegments:
		return fmt.Sprintf("%s domains have room for %d of %s", b.Tier, b.Have, plural(b.Need, "segment"))
	case SearchLimit:
		return "the search for a place for all its roles ran out of budget"
	case NoCombination:
		return "its roles and constraints can each be met, but not together"
	}
	return string(b.Reason)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Explain says why Find fails, or returns the Reason Fits. It may read every
// node, so call it when somebody asks.
func (c *Cluster) Explain(shape *Shape, scope Scope) Blocked {
	if c.entry(shape) == nil {
		return Blocked{Reason: UnknownShape}
	}
	if c.begin(&c.live, shape, scope.MaxLeaves).find(scope) {
		return Blocked{}
	}
	if s := c.begin(&c.live, shape, 0); scope.MaxLeaves > 0 && s.find(scope) {
		return Blocked{Reason: TooSpread, Need: c.fewestLeaves(&c.live, shape, scope), Have: scope.MaxLeaves}
	}
	s := c.begin(&c.live, shape, 0)
	if s.find(Scope{}) {
		return Blocked{Reason: OutOfScope}
	}
	return s.diagnose()
}

// diagnose names the first need that a failed search without a scope cannot meet.
func (s *search) diagnose() Blocked {
	shape := s.shape
	if t := s.missingTier(); t != noTier {
		return Blocked{Reason: NoSuchTier, Tier: t.String()}
	}
	if free := s.st.freeGPUs; shape.total.GPUs > free {
		return Blocked{Reason: TooFewGPUs, Need: shape.total.GPUs, Have: free}
	}
	for _, explain := range []func(int) Blocked{s.diagnoseNodes, s.diagnoseDomains} {
		for r := range shape.roles {
			if b := explain(r); b.Reason != Fits {
				b.Role = shape.request.roleName(r)
				if shape.form == uneven && shape.request.Roles[r].Name == "" {
					b.Role = ""
				}
				return b
			}
		}
	}
	if s.gaveUp {
		return Blocked{Reason: SearchLimit}
	}
	return Blocked{Reason: NoCombination}
}

func (s *search) missingTier() tier {
	tiers := []tier{s.shape.within, s.shape.exclusive}
	for r := range s.shape.roles {
		tiers = append(tiers, s.shape.roles[r].within)
	}
	for _, t := range tiers {
		if t != noTier && s.l.level(t) < 0 {
			return t
		}
	}
	return noTier
}

// roomNeeded returns the room that a role's kind must have. That of an uneven
// gang's small role must include the nodes of the large one.
func (s *search) roomNeeded(r int) int {
	if s.shape.form == uneven && r == s.shape.hardFirst[1] {
		return s.shape.workers
	}
	return s.shape.roles[r].count
}

// diagnoseNodes asks whether enough nodes can take a role, wherever they are.
func (s *search) diagnoseNodes(r int) Blocked {
	b := Blocked{Need: s.roomNeeded(r), Have: int(s.tally(r).total)}
	if b.Have >= b.Need {
		return Blocked{}
	}
	k := &s.c.kinds.items[s.shape.roles[r].kind]
	k.prepare(s.c)
	anywhere, matched := 0, false
	lacking := map[string]int{}
	for _, i := range s.c.order {
		n := &s.st.nodes[i]
		anywhere += int(k.fit(n))
		if n.free >= 0 && k.admits(s.c, i) {
			matched = true
			lacking[k.scarcest(n)]++
		}
	}
	if anywhere >= b.Need || !matched && anywhere > 0 {
		b.Reason, b.Selector = Unmatched, k.spec.Selector.String()
		return b
	}
	// Nodes that lack GPUs are mostly just busy; any other lack is the news.
	b.Reason, b.Resource = Fragmented, "nodes"
	if lacking["GPUs"] > 0 {
		b.Resource = "GPUs"
	}
	most := 0
	for _, name := range sortedKeys(lacking) {
		if name != "GPUs" && name != "" && lacking[name] > most {
			b.Resource, most = name, lacking[name]
		}
	}
	return b
}

// scarcest names what keeps one more worker off a node, or returns "" if it is
// the limit on workers to a node.
func (k *kind) scarcest(n *node) string {
	more := int64(k.fit(n)) + 1
	switch {
	case k.single && more > 1:
		return ""
	case int64(n.free) < more*int64(k.gpus):
		return "GPUs"
	case max(n.cpu, 0) < more*k.cpu:
		return "CPU"
	case max(n.memory, 0) < more*k.memory:
		return "memory"
	case k.whole && (n.workers > 0 || n.lent):
		return "whole nodes"
	}
	for _, r := range k.named {
		if n.named[r.name] < more*r.amount {
			return r.name
		}
	}
	return ""
}

// diagnoseDomains asks whether a role's room lies together as it must.
func (s *search) diagnoseDomains(r int) Blocked {
	shape, ro, t, need := s.shape, &s.shape.roles[r], s.tally(r), s.roomNeeded(r)
	s.masks.depth = 0
	var mask bitset
	if shape.exclusive != noTier {
		mask = s.idle(nil, shape.exclusive)
		if have := int(t.roomAnywhere(s.l, mask)); have < need {
			return Blocked{Reason: NotExclusive, Tier: shape.exclusive.String(), Need: need, Have: have}
		}
	}
	if label := shape.request.SameLabel; label != "" {
		have := 0
		for _, v := range s.c.labelValues(label) {
			have = max(have, int(t.roomAnywhere(s.l, s.masks.both(mask, v.positions))))
			s.masks.pop()
		}
		if have < need {
			return Blocked{Reason: MixedLabel, Label: label, Need: need, Have: have}
		}
	}
	if ro.within != noTier {
		b, segments := s.bestDomain(t, mask, ro.within, ro.segment)
		if b.Have < b.Need && ro.segment == ro.count {
			return b
		}
		if want := ro.count / ro.segment; segments < want {
			return Blocked{Reason: NoSegments, Tier: b.Tier, Need: want, Have: segments}
		}
	}
	if b, _ := s.bestDomain(t, mask, shape.within, need); b.Have < b.Need {
		return b
	}
	return Blocked{}
}

// bestDomain describes the domain of a tier with the most room, and counts how
// often all of them together hold a need. Without a tier it looks at the roots.
func (s *search) bestDomain(t *tally, mask bitset, at tier, need int) (b Blocked, times int) {
	b = Blocked{Reason: NoDomain, Tier: at.String(), Need: need}
	lv := &s.l.levels[s.l.tiers-1]
	if at != noTier {
		lv = &s.l.levels[s.l.level(at)]
	}
	for d := lv.first; d < lv.loose(); d++ {
		if room := int(t.roomIn(s.l, d, mask)); !s.l.domains[d].standIn {
			times += room / need
			if room > b.Have {
				b.Have, b.Domain = room, s.l.domains[d].name
			}
		}
	}
	if at == noTier {
		b.Have += int(t.roomIn(s.l, lv.loose(), mask))
	}
	return b, times
}
