package table

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a file, after it is decompressed.
const (
	maxBytes = 1 << 30
	maxLine  = 1 << 20
	maxLines = 20_000_000
)

// lines yields the lines of a file as UTF-8, however it was saved.
type lines struct {
	name    string
	scanner *bufio.Scanner
	source  *failureReader
	number  int // of the line last returned
	bytes   int
}

// failureReader remembers why reading stopped. A Scanner hands over the
// half line before a failure first, and that must not pass for a row.
type failureReader struct {
	io.Reader
	err error
}

func (f *failureReader) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}

func newLines(name string, r io.Reader) (*lines, error) {
	in := bufio.NewReader(r)
	if hasPrefix(in, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("%s: damaged gzip file: %w", name, err)
		}
		in = bufio.NewReader(unzipped)
	}
	source := &failureReader{Reader: in}
	switch {
	case hasPrefix(in, "PK\x03\x04"), hasPrefix(in, "\xd0\xcf\x11\xe0"):
		return nil, fmt.Errorf("%s: is a workbook or a zip archive; save it as CSV", name)
	case hasPrefix(in, "\xff\xfe"), hasPrefix(in, "\xfe\xff"):
		source.Reader = transform.NewReader(in, unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder())
	}
	scanner := bufio.NewScanner(source)
	scanner.Buffer(make([]byte, 64<<10), maxLine)
	scanner.Split(splitLines)
	return &lines{name: name, scanner: scanner, source: source}, nil
}

func hasPrefix(in *bufio.Reader, prefix string) bool {
	head, _ := in.Peek(len(prefix)) // A failure comes back on the next read.
	return string(head) == prefix
}

// splitLines ends a line at LF, CRLF or a lone CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, c := range data {
		switch {
		case c == '\n':
			return i + 1, data[:i], nil
		case c != '\r':
		case i+1 < len(data) && data[i+1] == '\n':
			return i + 2, data[:i], nil
		case i+1 < len(data) || atEOF:
			return i + 1, data[:i], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// next returns the next line, or io.EOF.
func (l *lines) next() (string, error) {
	more := l.scanner.Scan()
	switch {
	case l.source.err != nil:
		return "", fmt.Errorf("%s: cannot read past line %d: %w", l.name, l.number, l.source.err)
	case l.scanner.Err() != nil:
		return "", fmt.Errorf("%s:%d: the line is over the limit of %d MiB", l.name, l.number+1, maxLine>>20)
	case !more:
		return "", io.EOF
	}
	line := l.scanner.Bytes()
	l.number++
	l.bytes += len(line) + 1
	switch {
	case l.bytes > maxBytes || l.number > maxLines:
		return "", fmt.Errorf("%s:%d: the file is over the limit of %d GiB or %d lines", l.name, l.number, maxBytes>>30, maxLines)
	case bytes.IndexByte(line, 0) >= 0:
		return "", fmt.Errorf("%s:%d: binary data; want CSV text, plain or gzipped", l.name, l.number)
	}
	line = bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte("\x1a"))
	if !utf8.Valid(line) {
		return charmap.Windows1252.NewDecoder().String(string(line))
	}
	return string(line), nil
}
