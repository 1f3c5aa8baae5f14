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
	Resource string `json:"resource,omitzero"` // "GPUs", "milli-CPU", "bytes of memory", "nodes", "whole nodes" or a named one
	Label    string `json:"label,omitzero"`
	Tier     string `json:"tier,omitzero"`
	Domain   string `json:"domain,omitzero"`
	Need     int    `json:"need,omitzero"`
	Have     int    `json:"have,omitzero"`

	// Each is how much of Resource a worker needs, and Most is the most that is
	// left on a node that has too little.
	Each int64 `json:"each,omitzero"`
	Most int64 `json:"most,omitzero"`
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
		if b.Each == 0 {
			return fmt.Sprintf("the nodes have %s, for lack of %s", room, b.Resource)
		}
		return fmt.Sprintf("the nodes have %s: each needs %d %s, and at most %d is left on a node", room, b.Each, b.Resource, b.Most)
	case OutOfScope:
		return "the room that it needs is on nodes that it may not use now"
	case TooSpread:
		return fmt.Sprintf("it would span %d leaves, and may span %d", b.Need, b.Have)
	case NotExclusive:
		return fmt.Sprintf("idle %s domains have %s", b.Tier, room)
	case MixedLabel:
		return fmt.Sprintf("the best nodes with one value of label %q have %s", b.Label, room)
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
