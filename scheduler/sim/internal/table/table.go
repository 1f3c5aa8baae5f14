// Package table reads delimited text as people and spreadsheets save it:
// gzipped or not, in UTF-8, UTF-16 or Windows-1252, with any common delimiter,
// with titles above the header and with empty rows.
package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	delimiters = ",;\t|"
	// maxTitleLines is how many lines of text may stand above the header.
	maxTitleLines = 50
	maxColumns    = 16384
)

// Reader walks the rows below a header. Its methods that read a cell record
// the first failure, which ends the walk and which Err returns.
type Reader struct {
	lines     *lines
	delimiter byte
	header    []string // as written
	keys      []string // see Key
	used      []bool
	free      Column // see Unescaped; or Absent
	needed    int    // a row must have this many cells
	// HeaderLine and Line are where the header and the current row begin.
	HeaderLine, Line int
	cells            []string
	err              error
	marks            decimalMarks
}

// Key is the form in which column names are compared.
func Key(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return r == ' ' || r == '_' || r == '-' || r == '\u00a0'
	}), "")
}

// MissingError says that no line of a file has all the columns needed.
type MissingError struct {
	File           string
	Line           int // the likeliest header
	Missing, Found []string
	First          string // the first line of text
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s:%d: no column named %s among %.300q", e.File, e.Line, strings.Join(e.Missing, " or "), strings.Join(e.Found, ", "))
}

// Open finds the header: the first line that has every name in one of the
// sets. If there is none it returns a [*MissingError] for the nearest miss.
func Open(name string, in io.Reader, sets ...[]string) (*Reader, error) {
	lines, err := newLines(name, in)
	if err != nil {
		return nil, err
	}
	var nearest *MissingError
	bestScore, first := -1, ""
	for seen := 0; seen <= maxTitleLines; {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if strings.Trim(line, delimiters+" ") == "" {
			continue
		}
		seen, first = seen+1, cmp.Or(first, line)
		for _, delimiter := range []byte(delimiters) {
			r := &Reader{lines: lines, delimiter: delimiter, free: Absent, HeaderLine: lines.number}
			if r.split(strings.TrimPrefix(line, "#")) != nil {
				continue
			}
			r.header, r.cells, r.used = r.cells, nil, make([]bool, len(r.cells))
			for _, column := range r.header {
				r.keys = append(r.keys, Key(column))
			}
			for _, set := range sets {
				missing := slices.DeleteFunc(slices.Clone(set), r.Has)
				if len(missing) == 0 {
					return r, nil
				}
				if score := (len(set)-len(missing))*maxColumns + len(r.header); score > bestScore {
					bestScore, nearest = score, &MissingError{name, lines.number, missing, r.header, first}
				}
			}
		}
	}
	if nearest == nil {
		return nil, fmt.Errorf("%s: the file is empty; want a header with %s", name, strings.Join(sets[0], ", "))
	}
	return nil, nearest
}

// Has reports whether the header names a column.
func (r *Reader) Has(name string) bool { return slices.Contains(r.keys, Key(name)) }

// Column is the position of a column, or [Absent].
type Column int

// Absent is a column that the file lacks. Its cells are empty.
const Absent Column = -1

// Column returns the first of the named columns that the file has. Every row
// must reach that far: a shorter one has probably been cut off.
func (r *Reader) Column(names ...string) Column {
	c := r.SparseColumn(names...)
	r.needed = max(r.needed, int(c)+1)
	return c
}

// SparseColumn is Column for one that is often empty, so that a row may stop
// short of it.
func (r *Reader) SparseColumn(names ...string) Column {
	for _, name := range names {
		if i := slices.Index(r.keys, Key(name)); i >= 0 && name != "" {
			if slices.Contains(r.keys[i+1:], r.keys[i]) {
				r.failAt(r.HeaderLine, fmt.Errorf("two columns are named %q", name))
			}
			r.used[i] = true
			return Column(i)
		}
	}
	return Absent
}

// Unescaped names a column, if the file has it, whose text may hold the
// delimiter without quotes. A row's surplus cells are taken to be part of it.
func (r *Reader) Unescaped(name string) { r.free = Column(slices.Index(r.keys, Key(name))) }

// Unused lists, once each, the named columns that nobody asked for.
func (r *Reader) Unused() []string {
	var names []string
	listed := map[string]bool{"": true}
	for i, name := range r.header {
		if !r.used[i] && !listed[r.keys[i]] {
			names, listed[r.keys[i]] = append(names, name), true
		}
	}
	return names
}

// Next moves to the next row. It passes over empty rows, comments and repeats
// of the header.
func (r *Reader) Next() bool {
	for r.err == nil {
		line, err := r.lines.next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				r.err = err
			}
			return false
		}
		r.Line = r.lines.number
		if line == "" || line[0] == '#' && strings.Count(line, string(r.delimiter))+1 < r.needed {
			continue
		}
		if err := r.splitRow(line); err != nil {
			r.failAt(r.Line, err)
			return false
		}
		if surplus := len(r.cells) - len(r.header); surplus > 0 && r.free != Absent {
			end := int(r.free) + surplus + 1
			r.cells = slices.Replace(r.cells, int(r.free), end, strings.Join(r.cells[r.free:end], string(r.delimiter)))
		}
		filled := len(r.cells)
		for filled > 0 && r.cells[filled-1] == "" {
			filled--
		}
		switch {
		case filled == 0 || slices.EqualFunc(r.cells, r.header, strings.EqualFold):
		case filled > len(r.header) || len(r.cells) < r.needed:
			r.failAt(r.Line, fmt.Errorf("%d cells, but the header has %d: %.120q", len(r.cells), len(r.header), line))
		default:
			return true
		}
	}
	return false
}

var errOpenQuote = errors.New("a quotation mark is never closed")

// splitRow splits a row, which continues on further lines while a quote is open.
func (r *Reader) splitRow(line string) error {
	err := r.split(line)
	for more := 0; errors.Is(err, errOpenQuote) && more < 200 && len(line) < maxLine; more++ {
		next, readErr := r.lines.next()
		if readErr != nil {
			break
		}
		line += "\n" + next
		err = r.split(line)
	}
	if err != nil {
		return fmt.Errorf("%w: %.120q", err, line)
	}
	return nil
}

// split fills r.cells. Unlike encoding/csv it allows padding around quotes,
// and a stray quote in the unquoted text that sacct prints between bars.
func (r *Reader) split(line string) error {
	r.cells = r.cells[:0]
	for more := true; more; {
		if len(r.cells) == maxColumns {
			return fmt.Errorf("over the limit of %d columns", maxColumns)
		}
		var cell string
		if text := strings.TrimLeft(line, " "); strings.HasPrefix(text, `"`) {
			quoted, rest, err := unquote(text)
			tail, after, found := strings.Cut(rest, string(r.delimiter))
			if err == nil && strings.TrimSpace(tail) != "" {
				err = errors.New("text follows a closing quotation mark")
			}
			if err == nil {
				r.cells, line, more = append(r.cells, strings.TrimSpace(quoted)), after, found
				continue
			} else if r.delimiter != '|' {
				return err
			}
		}
		cell, line, more = strings.Cut(line, string(r.delimiter))
		r.cells = append(r.cells, strings.TrimSpace(cell))
	}
	return nil
}

// unquote returns the quoted text at the start of s, and what follows it.
func unquote(s string) (text, rest string, err error) {
	for i := 1; i < len(s); i++ {
		if s[i] != '"' {
			continue
		}
		if i+1 == len(s) || s[i+1] != '"' {
			return strings.ReplaceAll(s[1:i], `""`, `"`), s[i+1:], nil
		}
		i++
	}
	return "", "", errOpenQuote
}

// Text returns a cell of the current row. It shares the row's memory.
func (r *Reader) Text(c Column) string {
	if c == Absent || int(c) >= len(r.cells) {
		return ""
	}
	return r.cells[c]
}

// Fail records what is wrong with a cell of the current row.
func (r *Reader) Fail(c Column, why error) { r.failCell(r.cell(c), why) }

// cell is a value and its place, kept for an error that may come later.
type cell struct {
	line         int
	column, text string
}

func (r *Reader) cell(c Column) cell { return cell{r.Line, r.header[c], r.Text(c)} }

func (r *Reader) failCell(c cell, why error) {
	r.failAt(c.line, fmt.Errorf("%s %.80q: %w", c.column, c.text, why))
}

func (r *Reader) failAt(line int, why error) {
	if r.err == nil {
		r.err = fmt.Errorf("%s:%d: %w", r.lines.name, line, why)
	}
}

// Err returns the first failure. Call it after the last row, as some values
// can be judged only beside the rest of the file.
func (r *Reader) Err() error {
	r.checkDecimalMarks()
	return r.err
}
