package oracle

import (
	"context"
	"fmt"
	"os"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/metadata"
)

// Metadata is a [topology.Provider] that asks each machine's metadata service.
// It does not learn racks.
type Metadata struct {
	// Hosts are asked as [metadata.Config.Survey] does. If there are none, only
	// this machine is.
	Hosts []string

	URL string // Replaces the service's usual address.
}

// Discover returns a tree of the hosts. One that does not answer has no path,
// and a [topology.Incomplete] finding.
func (m Metadata) Discover(ctx context.Context) (*topology.Tree, error) {
	service := metadata.Config{Cloud: metadata.Oracle, URL: m.URL}
	if len(m.Hosts) == 0 {
		name, err := os.Hostname()
		if err != nil {
			return nil, fmt.Errorf("name this node: %w", err)
		}
		id, err := service.Identify(ctx)
		if err != nil {
			return nil, err
		}
		return topology.Build([]topology.Node{node(name, id)})
	}
	identities, findings, err := service.Survey(ctx, m.Hosts)
	if err != nil {
		return nil, err
	}
	var nodes []topology.Node
	for _, host := range m.Hosts {
		nodes = append(nodes, node(host, identities[host]))
	}
	return topology.Build(nodes, findings...)
}

func node(name string, id metadata.Identity) topology.Node {
	return topology.Node{Name: name, Instance: id.Instance, Path: id.Path, Accelerator: id.Accelerator}
}
