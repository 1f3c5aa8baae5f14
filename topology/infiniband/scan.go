package infiniband

import (
	"bytes"

	"github.com/allot-sched/allot/topology"
)

// Each function here reads one token from the front of a line, and returns what
// follows it.

func skipSpace(s []byte) []byte {
	for len(s) > 0 && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	return s
}

func word(s []byte) (w, rest []byte) {
	s = skipSpace(s)
	end := 0
	for end < len(s) && s[end] != ' ' && s[end] != '\t' {
		end++
	}
	return s[:end], s[end:]
}

func number(s []byte) (n int32, rest []byte, ok bool) {
	i := 0
	for ; i < min(len(s), 9) && s[i]-'0' <= 9; i++ {
		n = n*10 + int32(s[i]-'0')
	}
	return n, s[i:], i > 0
}

// hexValue is one more than the value of each hexadecimal digit.
var hexValue = [256]uint8{
	'0': 1, '1': 2, '2': 3, '3': 4, '4': 5, '5': 6, '6': 7, '7': 8, '8': 9, '9': 10,
	'a': 11, 'b': 12, 'c': 13, 'd': 14, 'e': 15, 'f': 16,
	'A': 11, 'B': 12, 'C': 13, 'D': 14, 'E': 15, 'F': 16,
}

func hexNumber(s []byte) (n uint64, rest []byte, ok bool) {
	i := 0
	for ; i < len(s) && hexValue[s[i]] != 0; i++ {
		n = n<<4 | uint64(hexValue[s[i]]-1)
	}
	return n, s[i:], i > 0 && i <= 16
}

// portNumber reads: [7]
func portNumber(s []byte) (port int32, rest []byte, ok bool) {
	if len(s) == 0 || s[0] != '[' {
		return 0, nil, false
	}
	port, rest, ok = number(s[1:])
	if !ok || port > maxPort || len(rest) == 0 || rest[0] != ']' {
		return 0, nil, false
	}
	return port, rest[1:], true
}

// nodeID reads: "S-<guid>"
func nodeID(s []byte) (kind topology.DeviceKind, guid uint64, rest []byte, ok bool) {
	if len(s) < 4 || s[0] != '"' || s[2] != '-' {
		return 0, 0, nil, false
	}
	switch s[1] {
	case 'S':
		kind = topology.Switch
	case 'H':
		kind = topology.Adapter
	default:
		kind = topology.Other
	}
	guid, rest, ok = hexNumber(s[3:])
	if !ok || len(rest) == 0 || rest[0] != '"' {
		return 0, 0, nil, false
	}
	return kind, guid, rest[1:], true
}

// quotedText returns what lies between the first quote and the last, since a
// description's own quotes are not escaped.
func quotedText(s []byte) (text, rest []byte, ok bool) {
	first, last := bytes.IndexByte(s, '"'), bytes.LastIndexByte(s, '"')
	if first == last {
		return nil, nil, false
	}
	return s[first+1 : last], s[last+1:], true
}

// speed reads "4xNDR" or "4x NDR". An unknown generation gives 0 Gb/s.
func speed(s []byte) (lanes uint8, gbps float32) {
	n, rest, ok := number(s)
	if !ok || n > 12 || len(rest) == 0 || rest[0] != 'x' {
		return 0, 0
	}
	switch generation, _ := word(rest[1:]); string(generation) {
	case "SDR":
		gbps = 2.5
	case "DDR":
		gbps = 5
	case "QDR", "FDR10":
		gbps = 10
	case "FDR":
		gbps = 14
	case "EDR":
		gbps = 25
	case "HDR":
		gbps = 50
	case "NDR":
		gbps = 100
	case "XDR":
		gbps = 200
	}
	return uint8(n), gbps * float32(n)
}
