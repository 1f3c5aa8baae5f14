package infiniband

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/allot-sched/allot/internal/plaintext"
	"github.com/allot-sched/allot/topology"
)

const (
	maxSize     = 1 << 30
	maxSwitches = 1 << 16
	maxDevices  = 1 << 22
	maxPort     = 255
	maxFindings = 100 // about single lines
)

// Parse reads the output of ibnetdiscover, in its default form (with or without
// -g and -f) or that of -p. Captures of several subnets may follow each other.
// Names may be nil.
//
// Prompts, warnings and other lines that are not ibnetdiscover's are skipped.
// Text with no device is an error. Every cable is printed from both of its ends,
// so a capture that is cut short or damaged shows, and gets a
// [topology.Incomplete] finding that names a line.
func Parse(text []byte, names NameMap) (*topology.Fabric, error) {
	if len(text) > maxSize {
		return nil, fmt.Errorf("the capture is larger than the limit of %d MiB", maxSize>>20)
	}
	text = plaintext.Clean(text)
	p := parser{capture: newCapture(text), current: -1}
	for rest := text; len(rest) > 0 && p.err == nil; {
		line := rest
		if end := bytes.IndexByte(rest, '\n'); end >= 0 {
			line, rest = rest[:end], rest[end+1:]
		} else {
			rest = nil
		}
		p.line++
		if line = skipSpace(line); len(line) > 0 {
			p.parseLine(line)
		}
	}
	switch {
	case p.err != nil:
		return nil, fmt.Errorf("line %d: %w", p.line, p.err)
	case len(p.devices) == 0 && len(p.findings) > 0:
		return nil, fmt.Errorf("line %d: %s", p.findings[0].Line, p.findings[0].Message)
	case len(p.devices) == 0:
		return nil, errors.New("no switch or adapter: the capture is empty or cut short")
	case p.opened > 0:
		p.note(topology.Incomplete, p.opened, "the capture ends in the record that starts here")
	}
	p.checkWhole()
	return p.fabric(names), nil
}

type parser struct {
	*capture
	current int32  // the device whose record is being read, or -1
	image   uint64 // the system image GUID of the next record
	opened  int32  // the line that began a record which has no port yet
}

func (p *parser) parseLine(line []byte) {
	switch line[0] {
	case '[':
		p.portLine(line)
	case 'v':
		if bytes.HasPrefix(line, []byte("vendid=")) {
			p.current, p.image, p.opened = -1, 0, p.line
		}
	case 's':
		if digits, ok := bytes.CutPrefix(line, []byte("sysimgguid=0x")); ok {
			p.image, _, _ = hexNumber(digits)
		}
	case '#':
		if bytes.HasPrefix(line, []byte("# Topology file")) {
			p.current, p.opened = -1, p.line
		}
	case 'S', 'C', 'R':
		if len(line) > 2 && line[1] < 'a' {
			p.pairLine(line)
		} else {
			p.recordLine(line)
		}
	}
}

func (p *parser) damaged(line []byte) {
	p.note(topology.Incomplete, p.line, "cannot read %.70q", line)
}

// recordLine reads: Switch 65 "S-<guid>" # "description" enhanced port 0 ...
func (p *parser) recordLine(line []byte) {
	rest, ok := bytes.CutPrefix(line, []byte("Ca"))
	if !ok {
		if rest, ok = bytes.CutPrefix(line, []byte("Switch")); !ok {
			rest, ok = bytes.CutPrefix(line, []byte("Rt"))
		}
	}
	if _, after, counted := number(skipSpace(rest)); ok && counted {
		rest = after
	} else {
		return
	}
	kind, guid, rest, ok := nodeID(skipSpace(rest))
	description, _, quoted := quotedText(rest)
	if p.current = -1; !ok || !quoted {
		p.damaged(line)
		return
	}
	if p.current = p.device(kind, guid); p.current >= 0 {
		p.record(p.current, description, p.image)
	}
	p.image = 0
	if p.opened == 0 {
		p.opened = p.line
	}
}

// portLine reads: [1](<guid>) "S-<guid>"[7] # lid 9 lmc 0 "description" lid 3 4xNDR
func (p *parser) portLine(line []byte) {
	port, rest, ok := portNumber(line)
	quote := bytes.IndexByte(rest, '"')
	if !ok || quote < 0 {
		return // a prompt or a job's status; a lost cable shows at its other end
	}
	kind, guid, rest, ok := nodeID(rest[quote:])
	peerPort, rest, numbered := portNumber(rest)
	if !ok || !numbered || p.current < 0 {
		p.damaged(line)
		return
	}
	p.opened = 0
	peer := p.device(kind, guid)
	if peer < 0 {
		return
	}
	if cable := p.cable(topology.Port{Device: p.current, Number: port}, topology.Port{Device: peer, Number: peerPort}); cable != nil {
		description, tail, ok := quotedText(rest)
		if !ok {
			p.damaged(line)
			return
		}
		p.mention(peer, description)
		if x := bytes.IndexByte(tail, 'x'); x > 0 {
			cable.Lanes, cable.Gbps = speed(tail[bytes.LastIndexAny(tail[:x], " \t")+1:])
		}
	}
}

// pairLine reads a line of -p. A port with no cable has only the first half.
//
//	CA 134 1 0x<guid> 4x EDR - SW 1719 10 0x<guid> ( 'gpu01 HCA-1' - 'leaf1' )
func (p *parser) pairLine(line []byte) {
	if _, _, ok := number(skipSpace(line[2:])); !ok || pairKind(line) == 0 {
		return
	}
	near, rest, ok := p.pairEnd(line)
	rest = skipSpace(rest)
	x := bytes.IndexByte(rest, 'x')
	if !ok || x < 0 {
		p.damaged(line)
		return
	}
	lanes, gbps := speed(rest)
	_, rest = word(rest[x+1:])
	rest, cabled := bytes.CutPrefix(skipSpace(rest), []byte("- "))
	if !cabled {
		if rest = bytes.TrimSpace(rest); len(rest) < 2 || rest[0] == '\'' && rest[len(rest)-1] != '\'' {
			p.damaged(line)
		} else {
			p.record(near.Device, bytes.Trim(rest, "'"), 0)
		}
		return
	}
	far, rest, ok := p.pairEnd(skipSpace(rest))
	_, rest, opened := bytes.Cut(rest, []byte("'"))
	local, remote, split := bytes.Cut(rest, []byte("' - '"))
	end := bytes.LastIndexByte(remote, '\'')
	if !ok || !opened || !split || end < 0 {
		p.damaged(line)
		return
	}
	p.record(near.Device, local, 0)
	p.mention(far.Device, remote[:end])
	if cable := p.cable(near, far); cable != nil {
		cable.Lanes, cable.Gbps = lanes, gbps
	}
}

func pairKind(s []byte) topology.DeviceKind {
	switch string(s[:min(2, len(s))]) {
	case "SW":
		return topology.Switch
	case "CA":
		return topology.Adapter
	case "RT":
		return topology.Other
	}
	return 0
}

// pairEnd reads: SW 1719 10 0x<guid>
func (p *parser) pairEnd(s []byte) (end topology.Port, rest []byte, ok bool) {
	kind := pairKind(s)
	if kind == 0 {
		return end, nil, false
	}
	_, rest, hasLID := number(skipSpace(s[2:]))
	port, rest, hasPort := number(skipSpace(rest))
	rest, prefixed := bytes.CutPrefix(skipSpace(rest), []byte("0x"))
	guid, rest, hasGUID := hexNumber(rest)
	if !hasLID || !hasPort || port > maxPort || !prefixed || !hasGUID || len(rest) == 0 {
		return end, nil, false
	}
	end = topology.Port{Device: p.device(kind, guid), Number: port}
	return end, rest, end.Device >= 0
}
