package topocmd

import (
	"io"

	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
)

// Target is an output format, as --to names it.
type Target struct {
	Name    string
	Engine  string // Topograph's name for it, if it has one
	Summary string
	Params  []topofile.Param

	// Write gets a tree with at least one node, and a buffer: after an error
	// nothing reaches the user's file. The same tree must give the same bytes.
	Write func(w io.Writer, t *topology.Tree, p topofile.Params) error
}

// targets returns every output format.
func targets() []Target {
	return append([]Target{slurmTree, slurmBlock, slurmYAML, slurmEngine, jsonTarget, svgTarget}, kubeTargets()...)
}
