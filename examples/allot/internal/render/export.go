package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// CSV writes rows that a spreadsheet takes as data. It is not for negative
// numbers, which it would mark as text.
type CSV struct{ out *csv.Writer }

// NewCSV writes the header.
func NewCSV(w io.Writer, header ...string) CSV {
	c := CSV{csv.NewWriter(w)}
	c.Add(header...)
	return c
}

// Add writes a row. [CSV.Flush] reports a failure.
func (c CSV) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = defuse(Text(cell))
	}
	_ = c.out.Write(row)
}

// Flush finishes the file.
func (c CSV) Flush() error {
	c.out.Flush()
	return c.out.Error()
}

// defuse puts an apostrophe before whatever would start a formula. Many locales
// split cells at semicolons, so one could start there too.
func defuse(cell string) string {
	parts := strings.Split(cell, ";")
	for i, part := range parts {
		bare := strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
		if strings.IndexAny(bare, "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

// JSON writes v indented. Strings keep their value, but no control character is
// written raw.
func JSON[T any](w io.Writer, v T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// The encoder has escaped everything below a space that is inside a string.
	raw := func(r rune) bool { return r > '~' && hidden(r) }
	out := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if raw(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = append(out, string(r)...)
		}
	}
	_, err := w.Write(out)
	return err
}
