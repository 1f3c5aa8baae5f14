package infiniband

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/allot-sched/allot/topology"
)

// fabric works out from each description what the device is.
func (c *capture) fabric(names NameMap) *topology.Fabric {
	var ids strings.Builder // one allocation for all
	ids.Grow(len(c.devices) * idLen)
	devices := make([]topology.Device, len(c.devices))
	n := namer{hosts: make(map[string]string, len(c.devices)/8), rails: map[string]string{}}
	for i := range c.devices {
		from, d := &c.devices[i], &devices[i]
		var id [idLen]byte
		ids.Write(from.appendID(id[:0]))
		d.Kind, d.ID = from.kind, ids.String()[i*idLen:]

		description := c.description(from)
		if name, ok := names[from.guid]; ok {
			description = []byte(name)
		}
		switch description = bytes.TrimSpace(description); from.kind {
		case topology.Switch:
			d.Name, d.Chassis = switchName(string(description))
		case topology.Adapter:
			n.adapter(d, description)
		default:
			d.Name = string(description)
		}
	}
	c.findChassis(devices)
	return &topology.Fabric{Devices: devices, Cables: c.cables, Findings: c.findings}
}

// namer shares the strings of adapters, and judges each name once.
type namer struct{ hosts, rails map[string]string }

func (n *namer) adapter(d *topology.Device, description []byte) {
	first, rest := word(description)
	rest = skipSpace(rest)
	host, ok := n.hosts[string(first)]
	if !ok {
		key := string(first)
		if isHostName(key) {
			host = key
		}
		n.hosts[key] = host
	}
	rail, ok := n.rails[string(rest)]
	if !ok && host != "" && isDeviceName(string(rest)) {
		rail, ok = string(rest), true
		n.rails[rail] = rail
	}
	switch {
	case host != "" && ok:
		d.Host, d.Name = host, rail
	case bytes.Contains(description, []byte("Aggregation Node")):
		d.Kind, d.Name = topology.Other, string(description)
	default:
		d.Name = strings.Join(strings.Fields(string(description)), " ")
	}
}

// defaultNames are what firmware and fresh images call every machine.
var defaultNames = []string{
	"localhost", "ubuntu", "debian", "fedora", "centos", "none", "unknown",
	"mellanox", "nvidia", "qlogic", "intel", "voltaire",
}

// deviceWord matches a part number, or a device's name with no host before it.
var deviceWord = regexp.MustCompile(`^(MT\d{4,}|ConnectX.*|HCA-\d+|(mlx\d|hfi1)_\d+|qib\d+)$`)

func isHostName(s string) bool {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	}
	if s == "" || len(s) > 253 || s[0] == '-' || s[0] == '.' || strings.ContainsFunc(s, illegal) {
		return false
	}
	short, _, _ := strings.Cut(s, ".")
	return !slices.Contains(defaultNames, strings.ToLower(short)) && !deviceWord.MatchString(s)
}

// isDeviceName accepts "mlx5_3", "HCA-2 (Mellanox HCA)" and "", but not the rest
// of a product's name.
func isDeviceName(s string) bool {
	first, _, _ := strings.Cut(s, " ")
	return s == "" || strings.ContainsAny(first, "0123456789") && !strings.Contains(s, "Technologies")
}

var (
	directorChip = regexp.MustCompile(`^[LS]\d+`)
	qlogicChip   = regexp.MustCompile(`GUID=0x([0-9a-fA-F]+) ([LS]\d+[A-Z]?)$`)
)

// switchName shortens a description. It gives no name for the text that every
// unmanaged switch of a model has.
func switchName(description string) (name, chassis string) {
	if rest, ok := strings.CutPrefix(description, "MF0;"); ok { // MF0;<name>:<model>[/L20]/U1
		colon := strings.LastIndexByte(rest, ':')
		if colon < 0 {
			return rest, ""
		}
		name = rest[:colon]
		_, part, _ := strings.Cut(rest[colon:], "/")
		if directorChip.MatchString(part) {
			chassis = name
		}
		if part != "" && part != "U1" {
			name += "-" + strings.ReplaceAll(part, "/", "-")
		}
		return name, chassis
	}
	if strings.HasSuffix(description, "Mellanox Technologies") {
		return "", ""
	}
	if strings.Contains(description, "GUID=") {
		if m := qlogicChip.FindStringSubmatch(description); m != nil {
			return "chassis-" + m[1] + "-" + m[2], "chassis-" + m[1]
		}
	}
	return description, ""
}

// findChassis goes by system image GUIDs where the capture has them: they join
// chips that do not say so, and part two directors of one name.
func (c *capture) findChassis(devices []topology.Device) {
	type image struct {
		chips int
		name  string
	}
	images := map[uint64]image{}
	each := func(visit func(guid uint64, d *topology.Device)) {
		for i := range c.devices {
			if d := &c.devices[i]; d.kind == topology.Switch && c.chips[d.chip].image != 0 {
				visit(c.chips[d.chip].image, &devices[i])
			}
		}
	}
	each(func(guid uint64, d *topology.Device) {
		images[guid] = image{images[guid].chips + 1, max(images[guid].name, d.Chassis)}
	})
	uses := map[string]int{}
	for _, im := range images {
		if im.chips > 1 {
			uses[im.name]++
		}
	}
	each(func(guid uint64, d *topology.Device) {
		switch im := images[guid]; {
		case im.chips < 2:
		case im.name == "":
			d.Chassis = fmt.Sprintf("chassis-%016x", guid)
		case uses[im.name] > 1:
			d.Chassis = fmt.Sprintf("%s-%016x", im.name, guid)
		default:
			d.Chassis = im.name
		}
	})
}
