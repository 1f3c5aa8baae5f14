package topofile

import (
	"regexp"

	"github.com/allot-sched/allot/topology/slurm"
)

var slurmConf = Format{
	Name:    "slurm",
	Summary: "Slurm's topology.conf, of switches or of blocks",
	Detect:  nearStart(regexp.MustCompile(`(?im)^\s*(SwitchName|BlockName|BlockSizes)\s*=|^\s*\w+=\S+\s+(Nodes|Switches)=`)),
	Read:    func(in Input) (Content, error) { return treeOf(slurm.Parse(in.Text)) },
}

// nearStart detects a format by a pattern in the first megabyte.
func nearStart(pattern *regexp.Regexp) func(text []byte) bool {
	return func(text []byte) bool { return pattern.Match(text[:min(len(text), 1<<20)]) }
}
