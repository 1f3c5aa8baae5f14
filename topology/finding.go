package topology

import (
	"cmp"
	"fmt"
	"slices"
)

// Finding is something odd about a cluster or about the data that describes it.
type Finding struct {
	Code    Code   `json:"code"`
	Node    string `json:"node,omitempty"`   // the node concerned, if any
	Switch  string `json:"switch,omitempty"` // the switch concerned, if any
	Domain  string `json:"domain,omitempty"` // the domain that the switch serves, if known; its name may be another switch's
	Line    int    `json:"line,omitempty"`   // the line of the input, if any
	Message string `json:"message"`          // a sentence that stands alone
}

func (f Finding) String() string {
	if f.Line > 0 {
		return fmt.Sprintf("%s: line %d: %s", f.Code, f.Line, f.Message)
	}
	return fmt.Sprintf("%s: %s", f.Code, f.Message)
}

// Code is the stable name of a kind of finding. A provider may use its own.
type Code string

// Findings about the tree. [Build] works these out from the nodes.
const (
	NoPath           Code = "no-path"           // a node is under no switch
	NoLeaf           Code = "no-leaf"           // a node hangs off a switch above tier 0
	SeveralRoots     Code = "several-roots"     // some nodes have no switch in common
	SplitAccelerator Code = "split-accelerator" // an accelerator domain lies under several roots
)

// Findings about a source.
const (
	MissingLink    Code = "missing-link"    // a cable that its peers have is absent
	SlowLink       Code = "slow-link"       // a cable runs slower than its peers
	Miswired       Code = "miswired"        // a cable ends where its peers' do not
	UnnamedAdapter Code = "unnamed-adapter" // an adapter names no host
	LeftOut        Code = "left-out"        // a host in the source is not in the tree
	Unmatched      Code = "unmatched"       // a name matches no node, or several
	Conflict       Code = "conflict"        // two statements about one thing disagree
	Incomplete     Code = "incomplete"      // part of the input is absent or unreadable
	Unhealthy      Code = "unhealthy"       // the source reports a fault
)

// derived reports whether Build works the code out for itself.
func (c Code) derived() bool {
	return c == NoPath || c == NoLeaf || c == SeveralRoots || c == SplitAccelerator
}

func sortFindings(fs []Finding) []Finding {
	slices.SortFunc(fs, func(a, b Finding) int {
		if a.Code != b.Code {
			return cmp.Compare(a.Code, b.Code)
		}
		return cmp.Or(CompareNames(a.Node, b.Node), CompareNames(a.Switch, b.Switch),
			cmp.Compare(a.Line, b.Line), CompareNames(a.Message, b.Message), CompareNames(a.Domain, b.Domain))
	})
	return slices.Clip(slices.Compact(fs))
}
