// Package topofile reads a topology file of any format that allot knows. It
// unpacks gzip, decodes text as people save it, and detects the format.
package topofile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/allot-sched/allot/internal/plaintext"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/slurm"
)

// MaxSize is the size in bytes of the largest file, once unpacked.
const MaxSize = 512 << 20

// Options says how to read a file. The zero value reads all of any format.
type Options struct {
	Hosts  string    // which nodes are wanted: see [Hosts]
	Format string    // the name of a format; "" detects it
	Params Params    // settings of the format
	Stdin  io.Reader // what the path "-" reads; os.Stdin if nil
}

// Load reads the tree in a file, which has at least one node. Errors name the
// file. The caller should show the tree's findings to the user.
func Load(path string, o Options) (*topology.Tree, error) {
	c, f, err := Open(path, o)
	if err != nil {
		return nil, err
	}
	if err := o.Params.Check(f.Params); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := c.NeedHosts(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c.Tree, nil
}

// NeedHosts returns an error unless the content names a host.
func (c Content) NeedHosts() error {
	switch {
	case c.Tree == nil:
		return errors.New("it describes the inside of one node and names no hosts")
	case c.Tree.Len() > 0:
		return nil
	case len(c.Tree.Findings()) > 0:
		return fmt.Errorf("it names no hosts (%s)", c.Tree.Findings()[0])
	}
	return errors.New("it names no hosts")
}

// Open reads a file, whether or not it names hosts, and says what format it
// has. It ignores settings that the format does not declare.
func Open(path string, o Options) (Content, Format, error) {
	keep, err := Hosts(o.Hosts)
	if err != nil {
		return Content{}, Format{}, err
	}
	text, err := ReadText(path, o.Stdin)
	if err != nil {
		return Content{}, Format{}, err
	}
	f, err := choose(text, o.Format)
	var c Content
	if err == nil {
		c, err = f.Read(Input{Text: text, Params: o.Params, Keep: keep})
	}
	if err == nil && c.Tree != nil {
		c.Tree, err = Select(c.Tree, o.Hosts)
	}
	if err != nil {
		return Content{}, f, fmt.Errorf("%s: %w", displayName(path), err)
	}
	return c, f, nil
}

// hostList matches what is surely meant as a host list: it has a comma, or a
// range of numbers that a regular expression would read as single digits.
var hostList = regexp.MustCompile(`^[\w.\[\]-]*(,|\[\d+-\d\d+[],])[\w.,\[\]-]*$`)

// Hosts compiles a --hosts pattern, which is a regular expression unless it
// looks like a host list. The result is nil for "".
func Hosts(pattern string) (func(host string) bool, error) {
	if pattern == "" {
		return nil, nil
	}
	if hostList.MatchString(pattern) {
		if names, err := slurm.Expand(pattern); err == nil {
			slices.Sort(names)
			return func(host string) bool {
				_, found := slices.BinarySearch(names, host)
				return found
			}, nil
		}
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--hosts: %w; want a regular expression like '^gpu', or a host list like 'gpu[01-64]'", err)
	}
	return re.MatchString, nil
}

// Select filters a tree by a --hosts pattern.
func Select(t *topology.Tree, pattern string) (*topology.Tree, error) {
	keep, err := Hosts(pattern)
	if err != nil || keep == nil {
		return t, err
	}
	if t = t.Filter(keep); t.Len() == 0 {
		return nil, fmt.Errorf("no host matches %q", pattern)
	}
	return t, nil
}

func choose(text []byte, name string) (Format, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return Format{}, errors.New("the file is empty")
	}
	var names []string
	for _, f := range Formats() {
		if f.Name == name || name == "" && f.Detect(text) {
			return f, nil
		}
		names = append(names, f.Name)
	}
	if name != "" {
		return Format{}, fmt.Errorf("unknown format %q: expected one of %s", name, strings.Join(names, ", "))
	}
	number := 0
	for line := range bytes.Lines(text) {
		if line, number = bytes.TrimSpace(line), number+1; len(line) > 0 && line[0] != '#' {
			return Format{}, fmt.Errorf("line %d: %.60q does not start a topology in any known format (%s)", number, line, strings.Join(names, ", "))
		}
	}
	return Format{}, errors.New("the file holds nothing but comments")
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", MaxSize>>20)

// ReadText returns a file, or stdin for "-", as clean UTF-8.
func ReadText(path string, stdin io.Reader) ([]byte, error) {
	r, size := stdin, int64(0)
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil {
			size = info.Size()
		}
		r = f
	} else if r == nil {
		r = os.Stdin
	}
	text, err := readAll(r, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", displayName(path), err)
	}
	return plaintext.Clean(text), nil
}

func readAll(r io.Reader, size int64) ([]byte, error) {
	if size > MaxSize {
		return nil, errTooLarge
	}
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // a failure recurs below
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("gzip: %w", err)
		}
		r, size = unzipped, 0
	}
	r = io.LimitReader(r, MaxSize+1)
	var text []byte
	var err error
	if size > 0 {
		buf := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = buf.ReadFrom(r)
		text = buf.Bytes()
	} else {
		text, err = io.ReadAll(r)
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the gzip stream is cut short")
	case len(text) > MaxSize:
		return nil, errTooLarge
	}
	return text, err
}
