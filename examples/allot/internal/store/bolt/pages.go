package bolt

import (
	"bytes"
	"encoding/binary"
	"io"
)

// Sizes and flags in bbolt's file format.
const (
	pageHeader  = 16 // id (8), flags (2), count (2), overflow pages (4)
	elementSize = 16
	branchPage  = 1
	leafPage    = 2
	bucketFlag  = 1
)

// pageWalk checks the shape of the tree. bbolt checks the same when it opens a
// file for writing, but panics about it on a goroutine of its own.
type pageWalk struct {
	file io.ReaderAt
	size uint64 // Of a page.
	used []bool
}

// tree checks the pages from id down, whose keys must be from low up to high. It
// may panic.
func (w *pageWalk) tree(id uint64, low, high []byte) error {
	order := binary.NativeEndian
	page := make([]byte, pageHeader)
	if _, err := w.file.ReadAt(page, int64(id*w.size)); err != nil {
		return damaged("page %d: %v", id, err)
	}
	kind, count, last := order.Uint16(page[8:]), int(order.Uint16(page[10:])), id+uint64(order.Uint32(page[12:]))
	for at := id; at <= last; at++ {
		if at >= uint64(len(w.used)) || w.used[at] || (kind != branchPage && kind != leafPage) {
			return damaged("page %d is malformed", id)
		}
		w.used[at] = true
	}
	page = make([]byte, (last-id+1)*w.size)
	if _, err := w.file.ReadAt(page, int64(id*w.size)); err != nil {
		return damaged("page %d: %v", id, err)
	}
	keys := make([][]byte, count, count+1)
	for i := range keys {
		// A branch's element is position, key size and child; a leaf's is flags,
		// position, key size and value size.
		element := page[pageHeader+i*elementSize:]
		fields := element
		if kind == leafPage {
			fields = element[4:]
		}
		data, keySize := element[order.Uint32(fields):], order.Uint32(fields[4:])
		if keys[i] = data[:keySize]; bytes.Compare(keys[i], low) < 0 || (high != nil && bytes.Compare(keys[i], high) >= 0) {
			return damaged("page %d is out of order", id)
		}
		// A bucket's value begins with its root, or zero if it has no pages.
		if kind == leafPage && order.Uint32(element)&bucketFlag != 0 && order.Uint64(data[keySize:]) != 0 {
			if err := w.tree(order.Uint64(data[keySize:]), nil, nil); err != nil {
				return err
			}
		}
		low = keys[i]
	}
	for i := 0; kind == branchPage && i < count; i++ {
		if err := w.tree(order.Uint64(page[pageHeader+i*elementSize+8:]), keys[i], append(keys, high)[i+1]); err != nil {
			return err
		}
	}
	return nil
}
