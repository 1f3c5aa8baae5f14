package infiniband

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/allot-sched/allot/internal/plaintext"
)

// NameMap gives devices, by GUID, descriptions to use in place of their own.
// The output of -p shows an adapter's port GUID, and the default form its node
// GUID; the map must hold the one that is shown.
type NameMap map[uint64]string

// ParseNameMap reads a file for ibnetdiscover's --node-name-map, whose lines
// are: 0x<guid> "name"
func ParseNameMap(text []byte) (NameMap, error) {
	names, number := NameMap{}, 0
	for line := range bytes.Lines(plaintext.Clean(text)) {
		if line, number = bytes.TrimSpace(line), number+1; len(line) == 0 || line[0] == '#' {
			continue
		}
		first, rest := word(line)
		guid, tail, ok := hexNumber(bytes.TrimPrefix(bytes.ToLower(first), []byte("0x")))
		name, quoted := strings.CutPrefix(string(skipSpace(rest)), `"`)
		if quoted {
			name, _, quoted = strings.Cut(name, `"`)
			ok = ok && quoted
		} else {
			name, _, _ = strings.Cut(name, "#")
		}
		if name = strings.TrimSpace(name); !ok || len(tail) > 0 || name == "" {
			return nil, fmt.Errorf(`line %d: %.70q is not 0x<guid> "name"`, number, line)
		}
		if old, ok := names[guid]; ok && old != name {
			return nil, fmt.Errorf("line %d: %#x is already named %.70q", number, guid, old)
		}
		names[guid] = name
	}
	return names, nil
}
