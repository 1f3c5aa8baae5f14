package topofile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/allot-sched/allot/internal/plaintext"
)

// MaxSize is the size in bytes of the largest file, once unpacked.
const MaxSize = 512 << 20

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
