// Package cloudcli reads the saved JSON output of the AWS, Google Cloud and
// Oracle Cloud command lines. It needs no SDK and no credentials.
//
// Each function takes names, which maps the id of each wanted instance to its
// node's name. When that is empty all instances are read, and named as the cloud
// names them or else by id. Outputs may follow one another in one text, as pages
// or as regions. Text that ends before the last page is an error, and so is more
// than 512 MiB.
//
// The package keeps no state, so any goroutine may call it.
package cloudcli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/internal/input"
	"github.com/allot-sched/allot/topology/internal/instance"
)

// maxSize is the size in bytes of the largest text.
const maxSize = 512 << 20

// ParseAWS reads the output of "aws ec2 describe-instance-topology".
func ParseAWS(text []byte, names map[string]string) (*topology.Tree, error) {
	type row struct {
		InstanceID, CapacityBlockID string
		NetworkNodes                []string
	}
	return parse(text, names, func(doc json.RawMessage) (found []instance.Instance, more bool, err error) {
		var page struct {
			Instances []row
			NextToken string
		}
		if err := decode(doc, &page, &page.Instances); err != nil {
			return nil, false, err
		}
		for _, r := range page.Instances {
			found = append(found, instance.TopFirst(r.InstanceID, "", r.NetworkNodes, r.CapacityBlockID))
		}
		return found, page.NextToken != "", nil
	})
}

// ParseGoogle reads the output of "gcloud compute instances list --format=json",
// or of "describe". Keys of names may also be instances' names.
func ParseGoogle(text []byte, names map[string]string) (*topology.Tree, error) {
	type row struct {
		ID, Name, MachineType string
		ResourceStatus        struct {
			PhysicalHostTopology struct{ Cluster, Block, Subblock string }
		}
	}
	return parse(text, names, func(doc json.RawMessage) (found []instance.Instance, more bool, err error) {
		var page struct {
			row
			Items         []row
			NextPageToken string
		}
		if err := decode(doc, &page, &page.Items); err != nil {
			return nil, false, err
		}
		if page.Name != "" {
			page.Items = append(page.Items, page.row)
		}
		for _, r := range page.Items {
			at := r.ResourceStatus.PhysicalHostTopology
			found = append(found, instance.Google(cmp.Or(r.ID, r.Name), r.Name, r.MachineType, at.Cluster, at.Block, at.Subblock))
		}
		return found, page.NextPageToken != "", nil
	})
}

// ParseOracle reads the output of "oci compute compute-host list --all", of
// "get", or of "oci compute capacity-topology bare-metal-host list --all".
// Hosts that run no instance are passed over.
func ParseOracle(text []byte, names map[string]string) (*topology.Tree, error) {
	type row struct {
		Instance     string `json:"instance-id"`
		LocalBlock   string `json:"local-block-id"`
		NetworkBlock string `json:"network-block-id"`
		Island       string `json:"hpc-island-id"`
		MemoryFabric string `json:"gpu-memory-fabric-id"`
		Additional   struct {
			LocationDetails struct{ Rack string }
		} `json:"additional-data"`

		// A capacity topology's names for the same.
		ComputeLocalBlock   string `json:"compute-local-block-id"`
		ComputeNetworkBlock string `json:"compute-network-block-id"`
		ComputeIsland       string `json:"compute-hpc-island-id"`
	}
	return parse(text, names, func(doc json.RawMessage) (found []instance.Instance, more bool, err error) {
		var page struct {
			Data json.RawMessage
			Next string `json:"opc-next-page"`
		}
		var data struct {
			row
			Items []row
		}
		if err := decode(doc, &page, &data.Items); err != nil {
			return nil, false, err
		}
		if page.Data != nil {
			if err := decode(page.Data, &data, &data.Items); err != nil {
				return nil, false, err
			}
		}
		for _, r := range append(data.Items, data.row) {
			if r.Instance != "" {
				found = append(found, instance.Oracle(r.Instance, cmp.Or(r.LocalBlock, r.ComputeLocalBlock),
					cmp.Or(r.NetworkBlock, r.ComputeNetworkBlock), cmp.Or(r.Island, r.ComputeIsland),
					r.MemoryFabric, r.Additional.LocationDetails.Rack))
			}
		}
		return found, page.Next != "", nil
	})
}

// decode reads a whole reply, or the bare list that a query picked out of it.
func decode[Page, Row any](doc json.RawMessage, page *Page, rows *[]Row) error {
	if bytes.HasPrefix(doc, []byte("[")) {
		return json.Unmarshal(doc, rows)
	}
	return json.Unmarshal(doc, page)
}

type pageReader func(doc json.RawMessage) (found []instance.Instance, more bool, err error)

func parse(text []byte, names map[string]string, read pageReader) (*topology.Tree, error) {
	text, err := input.Text(text, maxSize)
	if err != nil {
		return nil, err
	}
	var all []instance.Instance
	unfinished := false
	err = input.JSON(text, func(doc json.RawMessage) error {
		found, more, err := read(doc)
		all, unfinished = append(all, found...), more
		return err
	})
	if err != nil {
		return nil, err
	}
	if unfinished {
		return nil, errors.New("the listing ends with a token for a further page; save all of its pages")
	}
	return instance.Tree(all, names)
}
