package topofile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/allot-sched/allot/topology"
)

var allotJSON = Format{
	Name:    "json",
	Summary: "allot's own versioned JSON",
	Detect: func(text []byte) bool {
		return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && bytes.Contains(text, []byte(`"allot.topology"`))
	},
	Read: func(in Input) (Content, error) {
		var t topology.Tree
		err := t.UnmarshalJSON(in.Text)
		offset := int64(-1)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = syntax.Offset
		} else if typed, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			offset, err = typed.Offset, fmt.Errorf("%s cannot be a %s", typed.Field, typed.Value)
		}
		if offset >= 0 {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(in.Text[:min(offset, int64(len(in.Text)))], []byte("\n")), err)
		}
		return treeOf(&t, err)
	},
}
