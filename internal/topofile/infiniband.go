package topofile

import (
	"fmt"
	"regexp"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/infiniband"
)

// NodeNameMap is the setting that [Names] reads.
var NodeNameMap = Param{Name: "nodeNameMap", Usage: "a file that names switches and adapters by GUID, as ibnetdiscover's option of that name"}

var ibnetdiscover = Format{
	Name:    "ibnetdiscover",
	Summary: "the output of ibnetdiscover, with or without -p",
	Params:  []Param{NodeNameMap},
	Detect: byLine(regexp.MustCompile(
		`^(# Topology file: |vendid=0x|(Switch|Ca|Rt)\s*\d+\s+"[SHR]-|(SW|CA|RT)\s+\d+\s+\d+\s+0x|\[\d+\].*"[SHR]-[0-9a-f]+"\[)`)),
	Read: func(in Input) (Content, error) {
		names, err := Names(in.Params)
		if err != nil {
			return Content{}, err
		}
		f, err := infiniband.Parse(in.Text, names)
		if err != nil {
			return Content{}, err
		}
		t, err := f.Tree(topology.DeriveOptions{Keep: in.Keep})
		return Content{Tree: t, Fabric: f}, err
	},
}

// Names reads the node-name map that the settings name, if any.
func Names(p Params) (infiniband.NameMap, error) {
	path := p.String(NodeNameMap.Name)
	if path == "" {
		return nil, nil
	}
	text, err := ReadText(path, nil)
	if err != nil {
		return nil, err
	}
	names, err := infiniband.ParseNameMap(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return names, nil
}
