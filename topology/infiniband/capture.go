package infiniband

import (
	"bytes"
	"fmt"

	"github.com/allot-sched/allot/topology"
)

// capture collects the devices and cables that lines speak of, each once.
type capture struct {
	text []byte
	line int32
	err  error

	devices  []device
	switches map[uint64]int32 // by GUID; kept apart because it is small and hot
	others   map[uint64]int32
	chips    []chip

	cables []topology.Cable
	// firstSeen is the line that first listed each cable, or 0 once its other
	// end has listed it too.
	firstSeen []int32
	direct    map[topology.Port]*int32 // slots of cables with no switch at either end

	findings []topology.Finding
}

// device holds no pointer, so the collector need not scan a large capture.
type device struct {
	guid       uint64
	start, end int32 // its description in the text
	line       int32 // of its record, or of its first mention while it has none
	chip       int32 // for a switch, its index in chips
	kind       topology.DeviceKind
	recorded   bool
}

type chip struct {
	image uint64
	slots []int32 // by port: one more than the index of its cable
}

func newCapture(text []byte) *capture {
	// A fat tree takes about 500 bytes of text for each adapter, with two or
	// three cables. Other shapes make these grow.
	devices, cables := len(text)/450, len(text)/220
	return &capture{
		text:      text,
		devices:   make([]device, 0, devices),
		switches:  map[uint64]int32{},
		others:    make(map[uint64]int32, min(devices, maxDevices)),
		cables:    make([]topology.Cable, 0, cables),
		firstSeen: make([]int32, 0, cables),
		direct:    map[topology.Port]*int32{},
	}
}

func (c *capture) note(code topology.Code, line int32, format string, args ...any) {
	if len(c.findings) < maxFindings || code == topology.Incomplete && c.findings[len(c.findings)-1].Code != code {
		c.findings = append(c.findings, topology.Finding{Code: code, Line: int(line), Message: fmt.Sprintf(format, args...)})
	}
}

// device returns the index of a device, or -1 after setting c.err.
func (c *capture) device(kind topology.DeviceKind, guid uint64) int32 {
	index := c.others
	if kind == topology.Switch {
		index = c.switches
	}
	if i, ok := index[guid]; ok {
		return i
	}
	if len(c.devices) == maxDevices || kind == topology.Switch && len(c.chips) == maxSwitches {
		c.err = fmt.Errorf("more than the limit of %d switches or %d devices", maxSwitches, maxDevices)
		return -1
	}
	index[guid] = int32(len(c.devices))
	c.devices = append(c.devices, device{guid: guid, kind: kind, line: c.line, chip: int32(len(c.chips))})
	if kind == topology.Switch {
		c.chips = append(c.chips, chip{})
	}
	return int32(len(c.devices) - 1)
}

func (c *capture) description(d *device) []byte { return c.text[d.start:d.end] }

// mention takes a description from a neighbour's line, in case the device's own
// record never comes. The description must be a slice of the text.
func (c *capture) mention(i int32, description []byte) {
	if d := &c.devices[i]; !d.recorded && len(description) > 0 {
		d.start = int32(cap(c.text) - cap(description))
		d.end = d.start + int32(len(description))
	}
}

func (c *capture) record(i int32, description []byte, image uint64) {
	d := &c.devices[i]
	if d.recorded {
		if old := c.description(d); !bytes.Equal(bytes.TrimSpace(old), bytes.TrimSpace(description)) {
			c.note(topology.Conflict, c.line, "%s is %.70q here but %.70q on line %d, which is kept", d.id(), description, old, d.line)
		}
		return
	}
	c.mention(i, description)
	if d.recorded, d.line = true, c.line; d.kind == topology.Switch {
		c.chips[d.chip].image = image
	}
}

// slot returns where the cable on a switch's port is noted, or nil for a port
// of anything else.
func (c *capture) slot(p topology.Port) *int32 {
	d := &c.devices[p.Device]
	if d.kind != topology.Switch {
		return nil
	}
	chip := &c.chips[d.chip]
	if int(p.Number) >= len(chip.slots) {
		size := 66 // enough for most switches
		if int(p.Number) >= size {
			size = maxPort + 1
		}
		chip.slots = append(make([]int32, 0, size), chip.slots...)[:size]
	}
	return &chip.slots[p.Number]
}

// cable notes that one end lists a cable, and returns the cable if it is new.
func (c *capture) cable(from, to topology.Port) *topology.Cable {
	far := c.slot(to)
	near := c.slot(from)
	switch {
	case near == nil && far == nil:
		if near = c.direct[to]; near == nil {
			near = new(int32)
		}
		far, c.direct[from], c.direct[to] = near, near, near
	case near == nil:
		near = far
	case far == nil:
		far = near
	case from.Device == to.Device:
		far = c.slot(to) // the second call may have moved it
	}
	known := max(*near, *far) - 1
	if known < 0 {
		c.cables, c.firstSeen = append(c.cables, topology.Cable{A: from, B: to}), append(c.firstSeen, c.line)
		*near, *far = int32(len(c.cables)), int32(len(c.cables))
		return &c.cables[len(c.cables)-1]
	}
	if old := &c.cables[known]; old.A == to && old.B == from {
		c.firstSeen[known] = 0
	} else if old.A != from || old.B != to {
		c.note(topology.Conflict, c.line, "an earlier line has another cable on %s or on %s; the earlier is kept", c.port(from), c.port(to))
	}
	return nil
}

func (c *capture) port(p topology.Port) string {
	return fmt.Sprintf("%s port %d", c.devices[p.Device].id(), p.Number)
}

// checkWhole reports cables that only one end lists.
func (c *capture) checkWhole() {
	first, n := -1, 0
	for i, line := range c.firstSeen {
		if line != 0 {
			if n++; first < 0 {
				first = i
			}
		}
	}
	if n > 0 {
		far := c.cables[first].B
		c.note(topology.Incomplete, c.firstSeen[first],
			"the capture is cut short or damaged, and hosts may be missing: it ends on line %d without the other end of this cable, %s (%.70q); cables like this: %d",
			c.line, c.port(far), c.description(&c.devices[far.Device]), n)
	}
}

const idLen = len("S-0123456789abcdef")

func (d *device) appendID(b []byte) []byte {
	b = append(b, "?SHR"[d.kind], '-')
	for shift := 60; shift >= 0; shift -= 4 {
		b = append(b, "0123456789abcdef"[d.guid>>shift&15])
	}
	return b
}

func (d *device) id() string { return string(d.appendID(nil)) }
