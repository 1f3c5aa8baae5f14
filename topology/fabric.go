package topology

import (
	"fmt"
	"strings"
)

// Fabric is a cable graph as a source found it. [Fabric.Tree] derives the tree
// from it. The order of devices and cables does not matter.
type Fabric struct {
	Devices  []Device
	Cables   []Cable
	Findings []Finding // what the source found odd; the tree carries them on
}

// DeviceKind says what a [Device] is.
type DeviceKind uint8

// The kinds of device.
const (
	Switch  DeviceKind = iota + 1
	Adapter            // a host's network adapter
	Other              // a router or an in-network computing unit: neither a host nor part of a tier
)

// Device is one switch chip or adapter.
type Device struct {
	Kind DeviceKind

	// ID is unique in the fabric and the same from run to run, as a GUID is.
	ID string

	// Name is a switch's name, which may be empty and need not be unique. For
	// an adapter it is the host's own name for it, such as "mlx5_3", and
	// adapters of one name form a rail.
	Name string

	// Host names the node that holds an adapter. An adapter with no host is
	// reported, and Name should then say whatever is known about it.
	Host string

	// Chassis names the enclosure that the chips of a director switch share.
	Chassis string
}

// Cable joins two ports. It is listed once, and parallel cables each have their
// own entry.
type Cable struct {
	A, B  Port
	Lanes uint8   // 0 if not known
	Gbps  float32 // over all lanes; 0 if not known
}

// Port is one end of a cable.
type Port struct {
	Device int32 // index in [Fabric.Devices]
	Number int32 // 0 if not known
}

// Add adds what another fabric has and f lacks: another plane of the same
// hosts, say. Devices are the same if their IDs are, and cables if they join the
// same numbered ports.
func (f *Fabric) Add(other *Fabric) {
	index := make(map[string]int32, len(f.Devices))
	for i, d := range f.Devices {
		index[d.ID] = int32(i)
	}
	f.Findings = append(f.Findings, other.Findings...)
	moved := make([]int32, len(other.Devices))
	for i, d := range other.Devices {
		at, ok := index[d.ID]
		if !ok {
			at, f.Devices = int32(len(f.Devices)), append(f.Devices, d)
		} else if old := f.Devices[at]; old != d {
			f.Findings = append(f.Findings, Finding{Code: Conflict, Node: d.Host,
				Message: fmt.Sprintf("device %s is both %q and %q; the first is kept", d.ID, old.label(), d.label())})
		}
		moved[i] = at
	}
	known := make(map[[2]Port]bool, 2*len(f.Cables))
	for _, c := range f.Cables {
		known[[2]Port{c.A, c.B}], known[[2]Port{c.B, c.A}] = true, true
	}
	for _, c := range other.Cables {
		for _, p := range []*Port{&c.A, &c.B} {
			if p.Device < 0 || int(p.Device) >= len(moved) {
				p.Device = -1 // Tree reports it
			} else {
				p.Device = moved[p.Device]
			}
		}
		if !known[[2]Port{c.A, c.B}] {
			f.Cables = append(f.Cables, c)
		}
	}
}

func (d Device) label() string { return strings.TrimSpace(d.Host + " " + d.Name) }
