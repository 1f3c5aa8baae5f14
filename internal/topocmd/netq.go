package topocmd

import (
	"errors"

	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/netq"
)

var netQProvider = Provider{
	Name:    "netq",
	Summary: "a Spectrum-X fabric and its NVLink domains, from NetQ (credentials: username, password)",
	Params: []topofile.Param{
		{Name: "apiUrl", Usage: "NetQ's address"},
		{Name: "caFile", Usage: "PEM certificates to trust in place of the system's"},
		{Name: "nvlink", Usage: "false does not ask for NVLink domains", Remote: true},
	},
	Open: func(r Request) (topology.Provider, error) {
		nvlink := true
		if err := topofile.Get(r.Params, "nvlink", &nvlink); err != nil {
			return nil, err
		}
		if r.Params.String("apiUrl") == "" {
			return nil, errors.New("netq needs the parameter apiUrl")
		}
		return netq.Config{
			URL: r.Params.String("apiUrl"), CAFile: r.Params.String("caFile"), NoNVLink: !nvlink,
			Username: r.Creds["username"], Password: r.Creds["password"], Derive: topology.DeriveOptions{Keep: r.Keep},
		}, nil
	},
}
