package topology

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const (
	jsonKind    = "allot.topology"
	jsonVersion = 1
)

type jsonHeader struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
}

type jsonTree struct {
	jsonHeader
	Nodes    []Node    `json:"nodes"`
	Findings []Finding `json:"findings,omitempty"`
}

// MarshalJSON writes the tree in a versioned form that every later release
// reads:
//
//	{"kind": "allot.topology", "version": 1, "nodes": [...], "findings": [...]}
func (t *Tree) MarshalJSON() ([]byte, error) {
	return json.Marshal(jsonTree{jsonHeader{jsonKind, jsonVersion}, append([]Node{}, t.nodes...), t.findings})
}

// UnmarshalJSON reads that form into a Tree that is not yet in use. An unknown
// key or a later version is an error.
func (t *Tree) UnmarshalJSON(data []byte) error {
	var header jsonHeader
	switch err := json.Unmarshal(data, &header); {
	case err != nil:
		return err
	case header.Kind != jsonKind:
		return fmt.Errorf("kind is %.40q, not %q", header.Kind, jsonKind)
	case header.Version < 1:
		return errors.New("the topology has no version")
	case header.Version > jsonVersion:
		return fmt.Errorf("the topology has version %d, from a later release; this one reads up to %d", header.Version, jsonVersion)
	}
	var stored jsonTree
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&stored); err != nil {
		return err
	}
	built, err := Build(stored.Nodes, stored.Findings...)
	if err == nil {
		*t = *built
	}
	return err
}
