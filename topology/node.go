package topology

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on a tree. [Build] refuses input past them.
const (
	MaxNodes = 1 << 20
	MaxTiers = 64
)

// Node is one machine and its place in the cluster. Only Name is required.
type Node struct {
	Name string `json:"name"`

	// Path names the node's domains from the leaf (tier 0) outward. It may be
	// shorter than other nodes' paths, and an empty name skips a tier: a host
	// that hangs off a spine has the path {"", "spine"}.
	Path []string `json:"path,omitempty"`

	// Accelerator names the node's multi-node NVLink domain. The name is
	// unique in the cluster, and the domain may straddle leaves.
	Accelerator string `json:"accelerator,omitempty"`

	// SubDomain names a part of Accelerator, such as one rack of it.
	SubDomain string `json:"subDomain,omitempty"`

	// Instance is the id by which a cloud knows the node.
	Instance string `json:"instance,omitempty"`

	Labels map[string]string `json:"labels,omitempty"`

	// Inside is nil when the node's devices are not known.
	Inside *Inside `json:"inside,omitempty"`
}

// Validate reports whether [Build] would accept the node.
func (n Node) Validate() error {
	switch {
	case n.Name == "":
		return errors.New("a node has no name")
	case !utf8.ValidString(n.Name) || strings.ContainsFunc(n.Name, unicode.IsControl):
		return fmt.Errorf("node name %q is not printable text", n.Name)
	case len(n.Path) > MaxTiers:
		return fmt.Errorf("node %q has %d tiers; the limit is %d", n.Name, len(n.Path), MaxTiers)
	case n.SubDomain != "" && n.Accelerator == "":
		return fmt.Errorf("node %q has sub-domain %q but no accelerator domain", n.Name, n.SubDomain)
	}
	if err := n.Inside.validate(); err != nil {
		return fmt.Errorf("node %q: %w", n.Name, err)
	}
	return nil
}

// clone returns a copy that shares no memory with n, in the one form that
// survives a trip through JSON.
func (n Node) clone() Node {
	end := len(n.Path)
	for end > 0 && n.Path[end-1] == "" {
		end--
	}
	n.Path = slices.Clip(append([]string(nil), n.Path[:end]...))
	if n.Labels = maps.Clone(n.Labels); len(n.Labels) == 0 {
		n.Labels = nil
	}
	n.Inside = n.Inside.clone()
	return n
}
