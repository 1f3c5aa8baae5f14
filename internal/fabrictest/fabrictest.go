// Package fabrictest makes fabrics for tests, and prints them as ibnetdiscover
// does.
package fabrictest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/allot-sched/allot/topology"
)

// Builder makes a fabric by naming what is cabled to what.
type Builder struct {
	topology.Fabric
	index map[string]int32
	ports []int32
}

// Cable joins the next free ports of two devices. A name with a space, such as
// "gpu1 mlx5_0", is an adapter; any other is a switch.
func (b *Builder) Cable(from, to string) {
	b.Cables = append(b.Cables, topology.Cable{A: b.port(from), B: b.port(to), Lanes: 4, Gbps: 200})
}

// Hosts cables the same adapter of each host to a switch.
func (b *Builder) Hosts(to, rail string, hosts ...string) {
	for _, host := range hosts {
		b.Cable(host+" "+rail, to)
	}
}

func (b *Builder) port(name string) topology.Port {
	i, ok := b.index[name]
	if !ok {
		if b.index == nil {
			b.index = map[string]int32{}
		}
		i = int32(len(b.Devices))
		guid := 0x0c42a10300000000 + uint64(i)*16
		d := topology.Device{Kind: topology.Switch, ID: fmt.Sprintf("S-%016x", guid), Name: name}
		if host, rail, ok := strings.Cut(name, " "); ok {
			d = topology.Device{Kind: topology.Adapter, ID: fmt.Sprintf("H-%016x", guid), Host: host, Name: rail}
		}
		b.index[name], b.Devices, b.ports = i, append(b.Devices, d), append(b.ports, 0)
	}
	b.ports[i]++
	return topology.Port{Device: i, Number: b.ports[i]}
}

// Find returns the index of a cable between two devices, or -1.
func (b *Builder) Find(from, to string) int {
	return slices.IndexFunc(b.Cables, func(c topology.Cable) bool {
		return c.A.Device == b.index[from] && c.B.Device == b.index[to]
	})
}

// Without returns the fabric less one cable.
func (b *Builder) Without(cable int) *topology.Fabric {
	return &topology.Fabric{Devices: b.Devices, Cables: slices.Delete(slices.Clone(b.Cables), cable, cable+1)}
}

// FatTree describes a fabric in which each rack has a leaf for each rail.
type FatTree struct {
	Hosts, PerRack, Rails int

	RacksPerPod int // 0 puts all racks in one pod, with no cores
	Spines      int // in each pod, or each rail of it if SpinePerRail is set
	Cores       int // for each spine of a pod

	SpinePerRail bool
}

// Build makes the fabric. Hosts are gpu001 and so on, and leaves leaf-<rack>-<rail>.
func (t FatTree) Build() *Builder {
	b := &Builder{}
	for rack := 0; rack*t.PerRack < t.Hosts; rack++ {
		pod, firstOfPod := 0, false
		if t.RacksPerPod > 0 {
			pod, firstOfPod = rack/t.RacksPerPod, rack%t.RacksPerPod == 0
		}
		for rail := range t.Rails {
			leaf := fmt.Sprintf("leaf-%d-%d", rack+1, rail)
			for h := rack * t.PerRack; h < min(t.Hosts, (rack+1)*t.PerRack); h++ {
				b.Cable(fmt.Sprintf("gpu%03d mlx5_%d", h+1, rail), leaf)
			}
			for s := range t.Spines {
				if t.SpinePerRail {
					s += rail * t.Spines
				}
				spine := fmt.Sprintf("spine-%d-%d", pod+1, s+1)
				b.Cable(leaf, spine)
				for c := 0; c < t.Cores && firstOfPod && (rail == 0 || t.SpinePerRail); c++ {
					b.Cable(spine, fmt.Sprintf("core-%d", s%t.Spines*t.Cores+c+1))
				}
			}
		}
	}
	return b
}

// end is a cable as one device lists it.
type end struct {
	near, far topology.Port
	speed     string
}

// endsOf returns the devices, switches first, and the cables of each.
func endsOf(f *topology.Fabric) (order []int, ends [][]end) {
	ends = make([][]end, len(f.Devices))
	for _, c := range f.Cables {
		speed := fmt.Sprintf("%dx%s", c.Lanes, map[float32]string{25: "EDR", 50: "HDR"}[c.Gbps/float32(c.Lanes)])
		ends[c.A.Device] = append(ends[c.A.Device], end{c.A, c.B, speed})
		ends[c.B.Device] = append(ends[c.B.Device], end{c.B, c.A, speed})
	}
	for _, kind := range []topology.DeviceKind{topology.Switch, topology.Adapter} {
		for i, d := range f.Devices {
			if d.Kind == kind && len(ends[i]) > 0 {
				order = append(order, i)
			}
		}
	}
	return order, ends
}

func describe(d topology.Device) string {
	if d.Kind == topology.Switch {
		return "MF0;" + d.Name + ":MQM8700/U1"
	}
	return d.Host + " " + d.Name
}

func lid(device int32) int32 { return device%49151 + 1 }

// Capture prints a fabric in ibnetdiscover's default form.
func Capture(f *topology.Fabric) []byte {
	var b bytes.Buffer
	b.WriteString("#\n# Topology file: generated on Mon Jan  5 10:00:00 2026\n#\n")
	order, ends := endsOf(f)
	for _, i := range order {
		d := f.Devices[i]
		guid := strings.TrimLeft(d.ID[2:], "0")
		if d.Kind == topology.Switch {
			fmt.Fprintf(&b, "\nvendid=0x2c9\ndevid=0xd2f0\nsysimgguid=0x%[1]s\nswitchguid=0x%[1]s(%[1]s)\nSwitch\t%d \"%s\"\t\t# \"%s\" enhanced port 0 lid %d lmc 0\n",
				guid, max(40, len(ends[i])), d.ID, describe(d), lid(int32(i)))
		} else {
			fmt.Fprintf(&b, "\nvendid=0x2c9\ndevid=0x101b\nsysimgguid=0x%[1]s\ncaguid=0x%[1]s\nCa\t%d \"%s\"\t\t# \"%s\"\n", guid, len(ends[i]), d.ID, describe(d))
		}
		for _, e := range ends[i] {
			peer, nearGUID, farGUID, own := f.Devices[e.far.Device], "", "", ""
			if d.Kind == topology.Adapter {
				nearGUID, own = "("+guid+") ", fmt.Sprintf("lid %d lmc 0 ", lid(e.near.Device))
			}
			if peer.Kind == topology.Adapter {
				farGUID = "(" + strings.TrimLeft(peer.ID[2:], "0") + ") "
			}
			fmt.Fprintf(&b, "[%d]%s\t\"%s\"[%d]%s\t\t# %s\"%s\" lid %d %s\n",
				e.near.Number, nearGUID, peer.ID, e.far.Number, farGUID, own, describe(peer), lid(e.far.Device), e.speed)
		}
	}
	return b.Bytes()
}

// Ports prints a fabric as ibnetdiscover -p does.
func Ports(f *topology.Fabric) []byte {
	var b bytes.Buffer
	side := func(p topology.Port) string {
		d := f.Devices[p.Device]
		return fmt.Sprintf("%s %5d %2d 0x%s", map[bool]string{true: "SW", false: "CA"}[d.Kind == topology.Switch], lid(p.Device), p.Number, d.ID[2:])
	}
	order, ends := endsOf(f)
	for _, i := range order {
		for _, e := range ends[i] {
			fmt.Fprintf(&b, "%s %s - %s ( '%s' - '%s' )\n",
				side(e.near), strings.Replace(e.speed, "x", "x ", 1), side(e.far), describe(f.Devices[i]), describe(f.Devices[e.far.Device]))
		}
	}
	return b.Bytes()
}
