package topofile

import (
	"regexp"

	"github.com/allot-sched/allot/topology/slurm"
)

var slurmConf = Format{
	Name:    "slurm",
	Summary: "Slurm's topology.conf, of switches or of blocks",
	Detect:  byLine(regexp.MustCompile(`(?i)^((SwitchName|BlockName|BlockSizes)\s*=|\w+=\S+\s+Switches=|(Sw|Bl)\w+=\S+\s+Nodes=)`)),
	Read:    func(in Input) (Content, error) { return treeOf(slurm.Parse(in.Text)) },
}

var slurmYAML = Format{
	Name:    "slurm-yaml",
	Summary: "Slurm's topology.yaml",
	Detect:  byLine(regexp.MustCompile(`^-\s+\{?\s*(topology|cluster_default)\s*:`)),
	Read:    func(in Input) (Content, error) { return treeOf(slurm.ParseYAML(in.Text)) },
}
