package render

import (
	"bufio"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Table is rows of text in aligned columns.
type Table struct {
	right []bool
	rows  [][]string
}

// NewTable starts a table. A heading that begins with ">" is aligned to the
// right. With no headings there is no header row.
func NewTable(headings ...string) *Table {
	t := &Table{right: make([]bool, len(headings))}
	header := make([]string, len(headings))
	for i, heading := range headings {
		header[i], t.right[i] = strings.CutPrefix(heading, ">")
	}
	if len(header) > 0 {
		t.rows = append(t.rows, header)
	}
	return t
}

// Add appends a row.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Text(cell)
	}
	t.rows = append(t.rows, row)
}

// Write prints the table. Empty cells before the last show as "-", so that
// columns can be cut out. On a terminal, the last column of a table with a header
// is clipped to fit, if that leaves something to read.
func (t *Table) Write(w io.Writer) error {
	const gap, readable = 2, 24
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 1)
			}
			widths[i] = max(widths[i], textWidth(cell))
		}
	}
	screen := Columns(w)
	out := bufio.NewWriter(w)
	for _, row := range t.rows {
		var line strings.Builder
		at := 0
		for i, cell := range row {
			switch {
			case i < len(row)-1 && cell == "":
				cell = "-"
			case i == len(row)-1 && screen > 0 && len(t.right) > 0:
				cell = Clip(cell, max(screen-at, readable))
			}
			pad := widths[i] - textWidth(cell)
			if i < len(t.right) && t.right[i] {
				line.WriteString(strings.Repeat(" ", pad))
				pad = 0
			}
			line.WriteString(cell + strings.Repeat(" ", pad+gap))
			at += widths[i] + gap
		}
		_, _ = out.WriteString(strings.TrimRight(line.String(), " ") + "\n") // Flush reports it.
	}
	return out.Flush()
}

// Columns returns the width of the terminal that w is, or zero if it is none.
func Columns(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	columns, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return columns
}
