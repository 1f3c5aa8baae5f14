package placement

import (
	"fmt"

	"github.com/allot-sched/allot/topology"
)

// The names of the two NVLink tiers. Those of the network are "tier-0" for the
// leaves, "tier-1" and so on, as [topology.TierName] gives them.
const (
	Accelerator = "accelerator"
	SubDomain   = "sub-domain"
)

// tier is a parsed tier name. Network tiers are their own numbers.
type tier int

const (
	noTier tier = -1 - iota
	acceleratorTier
	subDomainTier
)

func parseTier(name string) (tier, bool) {
	switch name {
	case "":
		return noTier, true
	case Accelerator:
		return acceleratorTier, true
	case SubDomain:
		return subDomainTier, true
	}
	t, ok := topology.ParseTier(name)
	return tier(t), ok
}

func (t tier) nvlink() bool { return t < noTier }

func (t tier) String() string {
	switch t {
	case noTier:
		return ""
	case acceleratorTier:
		return Accelerator
	case subDomainTier:
		return SubDomain
	}
	return topology.TierName(int(t))
}

func validateTiers(names ...string) error {
	for _, name := range names {
		if _, ok := parseTier(name); !ok {
			return fmt.Errorf("unknown tier %q: want tier-0, tier-1 and so on, %s or %s", name, Accelerator, SubDomain)
		}
	}
	return nil
}
