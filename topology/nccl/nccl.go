// Package nccl reads NCCL's topology XML: the files that clouds ship for
// NCCL_TOPO_FILE, and those that NCCL_TOPO_DUMP_FILE writes.
//
// A node has at most 256 GPUs, NICs and NUMA nodes, under at most 32 levels of
// PCIe switches.
//
// The package keeps no state, so any goroutine may call it.
package nccl

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/internal/gpu"
	"github.com/allot-sched/allot/topology/internal/input"
)

// maxSize is the size in bytes of the largest file.
const maxSize = 4 << 20

const (
	maxDepth = 32
	maxLinks = 256
)

// element is any element of the file, with the attributes that matter.
type element struct {
	XMLName     xml.Name
	HostHash    string    `xml:"host_hash,attr"`
	NUMA        string    `xml:"numaid,attr"`
	Affinity    string    `xml:"affinity,attr"`
	BusID       string    `xml:"busid,attr"`
	Class       string    `xml:"class,attr"`
	Name        string    `xml:"name,attr"`
	Target      string    `xml:"target,attr"`
	TargetClass string    `xml:"tclass,attr"`
	Count       string    `xml:"count,attr"`
	Children    []element `xml:",any"`
}

// device is a GPU or NIC, and where it is.
type device struct {
	name, bus string
	numa      int
	above     []*element // Its CPU, then PCIe switches.
	links     gpu.Links
}

type machine struct {
	gpus, nics []device
	numa       []topology.NUMANode
	findings   []topology.Finding
}

// Parse reads a file of at most 4 MiB. The node has no name, since the file has
// none. GPUs are in the order of their bus ids, as the driver numbers them.
func Parse(text []byte) (topology.Node, []topology.Finding, error) {
	system, err := decode(text)
	if err != nil {
		return topology.Node{}, nil, err
	}
	var m machine
	var first *element
	for i := range system.Children {
		cpu := &system.Children[i]
		if cpu.XMLName.Local != "cpu" {
			continue
		}
		// A dump made within a multi-node NVLink domain holds all its machines.
		if first = cmp.Or(first, cpu); cpu.HostHash != first.HostHash {
			m.report(topology.LeftOut, "the file describes several machines; only the first is read")
			continue
		}
		if err := m.walk(cpu, m.addNUMA(cpu), nil); err != nil {
			return topology.Node{}, nil, err
		}
	}
	if len(m.gpus)+len(m.nics) == 0 {
		return topology.Node{}, nil, errors.New("the file lists no GPU or NIC under any <cpu>")
	}
	return topology.Node{Inside: m.inside()}, slices.Compact(m.findings), nil
}

func decode(text []byte) (*element, error) {
	text, err := input.Text(text, maxSize)
	if err != nil {
		return nil, err
	}
	dec := xml.NewDecoder(bytes.NewReader(text))
	dec.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // It is UTF-8 by now.
	var system element
	switch err := dec.Decode(&system); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("the input holds no XML element")
	case err != nil:
		return nil, err
	case system.XMLName.Local != "system":
		return nil, fmt.Errorf("the root element is <%.40s>, where NCCL's topology has <system>", system.XMLName.Local)
	}
	return &system, nil
}

func (m *machine) report(code topology.Code, message string) {
	m.findings = append(m.findings, topology.Finding{Code: code, Message: message})
}

// addNUMA records a <cpu>, and returns its id or -1.
func (m *machine) addNUMA(cpu *element) int {
	id, err := strconv.Atoi(cpu.NUMA)
	if err != nil || id < 0 {
		return -1
	}
	var mask []uint32
	for _, group := range slices.Backward(strings.Split(cpu.Affinity, ",")) {
		word, _ := strconv.ParseUint(group, 16, 32)
		mask = append(mask, uint32(word))
	}
	if !slices.ContainsFunc(m.numa, func(n topology.NUMANode) bool { return n.ID == id }) {
		m.numa = append(m.numa, topology.NUMANode{ID: id, CPUs: gpu.CPUList(mask)})
	}
	return id
}

// walk finds the devices under a <cpu> or a PCIe switch.
func (m *machine) walk(parent *element, numa int, above []*element) error {
	if len(above) == maxDepth {
		return fmt.Errorf("PCIe switches nest deeper than the limit of %d", maxDepth)
	}
	above = append(slices.Clip(above), parent)
	for i := range parent.Children {
		e := &parent.Children[i]
		d := device{bus: gpu.BusID(e.BusID), numa: numa, above: above}
		switch kind := e.XMLName.Local; {
		case kind == "nic":
			m.addNICs(d, e)
		case kind != "pci":
		case e.child("gpu") != nil || strings.HasPrefix(e.Class, "0x03"):
			d.links = e.child("gpu").links(d.bus)
			m.gpus = append(m.gpus, d)
		case e.child("nic") != nil || strings.HasPrefix(e.Class, "0x02"):
			m.addNICs(d, e.child("nic"))
		case e.Class == "" && len(e.Children) == 0:
			m.report(topology.Incomplete, fmt.Sprintf("the file does not say what PCI device %.40q is", d.bus))
		default:
			if err := m.walk(e, numa, above); err != nil {
				return err
			}
		}
		if max(len(m.gpus), len(m.nics)) > gpu.MaxDevices {
			break
		}
	}
	if max(len(m.gpus), len(m.nics), len(m.numa)) > gpu.MaxDevices {
		return fmt.Errorf("more than the limit of %d devices", gpu.MaxDevices)
	}
	return nil
}

// addNICs adds each network of a <nic>, or one nameless NIC if it names none.
func (m *machine) addNICs(d device, nic *element) {
	if nic.child("net") == nil {
		m.nics = append(m.nics, d)
		return
	}
	for _, net := range nic.Children {
		if d.name = net.Name; net.XMLName.Local == "net" {
			m.nics = append(m.nics, d)
		}
	}
}

func (e *element) child(name string) *element {
	for i := 0; e != nil && i < len(e.Children); i++ {
		if e.Children[i].XMLName.Local == name {
			return &e.Children[i]
		}
	}
	return nil
}

// links reads the <nvlink> elements of a <gpu>, which may be nil.
func (e *element) links(self string) (links gpu.Links) {
	for i := 0; e != nil && i < len(e.Children); i++ {
		l := e.Children[i]
		count, _ := strconv.Atoi(l.Count)
		count = max(0, min(count, maxLinks-links.Switched-len(links.Direct)))
		switch target := gpu.BusID(l.Target); {
		case l.XMLName.Local != "nvlink" || target == self:
		case strings.HasPrefix(l.TargetClass, "0x068000"): // An NVSwitch.
			links.Switched += count
		default:
			links.Direct = append(links.Direct, slices.Repeat([]string{target}, count)...)
		}
	}
	return links
}

func (m *machine) inside() *topology.Inside {
	slices.SortStableFunc(m.gpus, func(a, b device) int { return cmp.Compare(a.bus, b.bus) })
	slices.SortFunc(m.numa, func(a, b topology.NUMANode) int { return cmp.Compare(a.ID, b.ID) })
	in := &topology.Inside{NUMA: m.numa}
	for _, nic := range m.nics {
		in.NICs = append(in.NICs, topology.NIC{Name: nic.name, BusID: nic.bus, NUMA: nic.numa})
	}
	for i, d := range m.gpus {
		g := topology.GPU{BusID: d.bus, NUMA: d.numa}
		for _, other := range m.gpus {
			g.Peers = append(g.Peers, topology.Peer{NVLinks: d.links.Joining(other.links, other.bus), PCIe: d.distance(other)})
		}
		g.Peers[i] = topology.Peer{PCIe: topology.DistanceSelf}
		for _, nic := range m.nics {
			g.NICs = append(g.NICs, d.distance(nic))
		}
		in.GPUs = append(in.GPUs, g)
	}
	return in
}

// distance follows NCCL, whose file does not tell host bridges apart.
func (d device) distance(other device) topology.Distance {
	switch a, b := d.above, other.above; {
	case a[0] != b[0]:
		return topology.DistanceSystem
	case len(a) == 1 || len(b) == 1 || a[1] != b[1]:
		return topology.DistanceHostBridge
	case slices.Equal(a, b):
		return topology.DistanceSwitch
	}
	return topology.DistanceSwitches
}
