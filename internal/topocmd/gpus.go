package topocmd

import (
	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/nvidiasmi"
	"github.com/allot-sched/allot/topology/nvml"
)

var localNodeParams = []topofile.Param{
	{Name: "name", Usage: "this node's name (default: the host name)", Remote: true},
	{Name: "sysfs", Usage: "where sysfs is mounted (default /sys)"},
}

var nvmlProvider = Provider{
	Name:    "nvml",
	Summary: "this machine's GPUs, NICs and NVLink domain, from the driver (needs cgo)",
	Params:  append([]topofile.Param{{Name: "library", Usage: "the driver's library (default libnvidia-ml.so.1)"}}, localNodeParams...),
	Open: func(r Request) (topology.Provider, error) {
		return nvml.Config{Name: r.Params.String("name"), Library: r.Params.String("library"), Sysfs: r.Params.String("sysfs")}, nil
	},
}

var nvidiaSMIProvider = Provider{
	Name:    "nvidia-smi",
	Summary: "this machine's GPUs, NICs and NVLink domain, by running nvidia-smi",
	Params:  append([]topofile.Param{{Name: "command", Usage: `what to run, such as "chroot /host nvidia-smi"`}}, localNodeParams...),
	Open: func(r Request) (topology.Provider, error) {
		c := nvidiasmi.Config{Name: r.Params.String("name"), Sysfs: r.Params.String("sysfs")}
		err := getCommand(r.Params, &c.Command)
		return c, err
	},
}
