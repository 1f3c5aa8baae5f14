package fairshare

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A frame is a length, a checksum, and that many bytes; an empty one ends the
// snapshot. Each checksum covers all frames so far. Frames let a reader check
// bytes before it believes them, and stop exactly at the end.
const (
	frameHeader = 8
	frameTarget = 32 << 10
	maxFrame    = 64 << 10
)

// An encoder writes frames. No value straddles two. The first error sticks.
type encoder struct {
	w       io.Writer
	frame   []byte
	sum     uint32
	written int64
	err     error
}

func newEncoder(w io.Writer) *encoder {
	e := &encoder{w: w, frame: make([]byte, frameHeader, 4<<10)}
	e.write(binary.LittleEndian.AppendUint32([]byte(magic), version))
	return e
}

func (e *encoder) write(p []byte) {
	if e.err == nil {
		var n int
		n, e.err = e.w.Write(p)
		e.written += int64(n)
	}
}

func (e *encoder) ints(values ...int64) {
	if len(e.frame) >= frameTarget {
		e.flush()
	}
	for _, v := range values {
		e.frame = binary.AppendVarint(e.frame, v)
	}
}

func (e *encoder) text(s string) {
	e.ints(int64(len(s)))
	e.frame = append(e.frame, s...)
}

func (e *encoder) flush() {
	body := e.frame[frameHeader:]
	e.sum = crc32.Update(e.sum, crc32.IEEETable, body)
	binary.LittleEndian.PutUint32(e.frame, uint32(len(body)))
	binary.LittleEndian.PutUint32(e.frame[4:], e.sum)
	e.write(e.frame)
	e.frame = e.frame[:frameHeader]
}

func (e *encoder) close() (int64, error) {
	e.flush()
	e.flush()
	if e.err != nil {
		return e.written, fmt.Errorf("fairshare: write snapshot: %w", e.err)
	}
	return e.written, nil
}

// A decoder reads what an encoder wrote. The first error sticks, and values are
// then meaningless.
type decoder struct {
	r      io.Reader
	buffer []byte
	rest   []byte // Of the present frame.
	sum    uint32
	err    error
}

func newDecoder(r io.Reader) *decoder {
	d := &decoder{r: r, buffer: make([]byte, maxFrame)}
	if string(d.read(len(magic))) != magic {
		d.check(errors.New("it does not begin as a fairshare snapshot does"))
	}
	switch v := binary.LittleEndian.Uint32(d.read(4)); {
	case d.err == nil && v > version:
		d.err = fmt.Errorf("%w: it has version %d, and this release reads up to %d", ErrVersion, v, version)
	case v == 0:
		d.check(errors.New("version 0"))
	}
	return d
}

// check takes an error, if there is one, as the reason that the data is corrupt.
func (d *decoder) check(err error) {
	if d.err == nil && err != nil {
		d.err = fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
}

func (d *decoder) read(n int) []byte {
	if d.err == nil {
		_, err := io.ReadFull(d.r, d.buffer[:n])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			d.check(io.ErrUnexpectedEOF)
		} else {
			d.err = err
		}
	}
	return d.buffer[:n]
}

func (d *decoder) nextFrame() {
	header := d.read(frameHeader)
	size, sum := binary.LittleEndian.Uint32(header), binary.LittleEndian.Uint32(header[4:])
	if size > maxFrame {
		d.check(fmt.Errorf("a frame of %d bytes", size))
		return
	}
	d.rest = d.read(int(size))
	if d.sum = crc32.Update(d.sum, crc32.IEEETable, d.rest); d.sum != sum {
		d.check(errors.New("wrong checksum"))
	}
}

func (d *decoder) varint() int64 {
	if len(d.rest) == 0 {
		d.nextFrame()
	}
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.check(errors.New("a number is missing"))
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// int reads a number that must lie in a range.
func (d *decoder) int(what string, least, most int64) int64 {
	v := d.varint()
	if v < least || v > most {
		d.check(fmt.Errorf("%s %d is not between %d and %d", what, v, least, most))
		return least
	}
	return v
}

func (d *decoder) text(limit int64) string {
	n := int(d.int("length", 0, limit))
	if n > len(d.rest) {
		d.check(errors.New("a name is cut short"))
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

// list reads a count, and loops that often or until there is an error. Nothing
// is allocated on the word of a count.
func (d *decoder) list(what string) func(func() bool) {
	return func(yield func() bool) {
		for n := d.int(what, 0, 1<<62); n > 0 && d.err == nil; n-- {
			if !yield() {
				return
			}
		}
	}
}

func (d *decoder) close() error {
	if len(d.rest) == 0 {
		d.nextFrame()
	}
	if len(d.rest) > 0 {
		d.check(errors.New("data after the end"))
	}
	return d.err
}
