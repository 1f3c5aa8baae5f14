package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// seal appends a checksum, since bbolt has none for data.
func seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, len(value)+4), value...), checksum(key, value))
}

func unseal(key, sealed []byte) ([]byte, error) {
	n := len(sealed) - 4
	if n < 0 || binary.BigEndian.Uint32(sealed[n:]) != checksum(key, sealed[:n]) {
		return nil, damaged("the checksum of %.40q is wrong", key)
	}
	return sealed[:n], nil
}

// ErrDamaged refuses a file that does not hold what was written to it.
var ErrDamaged = errors.New("it is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w (%s); restore it from a backup", ErrDamaged, fmt.Sprintf(format, args...))
}

// verify reads the whole file. bbolt meets a bad page with a panic or a fault.
func verify(path string) (err error) {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := verifyHeaders(f); err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = damaged("%v", p)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if info, err := f.Stat(); err == nil && info.Size() < tx.Size() {
			return damaged("%d bytes of %d are left", info.Size(), tx.Size())
		}
		size := uint64(db.Info().PageSize)
		walk := pageWalk{f, size, make([]bool, uint64(tx.Size())/size)}
		const holdsBucket = 1
		if err := walk.tree(uint64(tx.Cursor().Bucket().Root()), nil, nil, holdsBucket); err != nil {
			return err
		}
		keys := tx.Bucket(bucket)
		if keys == nil {
			return damaged("it holds nothing of allot's")
		}
		if root := uint64(keys.Root()); root != 0 { // A small bucket has no pages of its own.
			if err := walk.tree(root, nil, nil, 0); err != nil {
				return err
			}
		}
		var count uint64
		err := keys.ForEach(func(k, v []byte) error {
			count++
			_, err := unseal(k, v)
			return err
		})
		if err == nil && count != keys.Sequence() {
			return damaged("it has %d keys, not %d", count, keys.Sequence())
		}
		return err
	})
}

// verifyHeaders checks both of bbolt's meta pages. bbolt itself would fall back
// from a bad one to the other, and so forget the last commit without a word. A
// crash cannot spoil one, since it lies within a sector.
func verifyHeaders(f *os.File) error {
	const pageSizeAt, sumAt = 8, 56
	var page int64
	for range 2 {
		var meta [sumAt + 8]byte
		if _, err := f.ReadAt(meta[:], page+pageHeader); err != nil {
			return damaged("it is too short")
		}
		sum := fnv.New64a()
		sum.Write(meta[:sumAt])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[sumAt:]) {
			return damaged("its header is wrong")
		}
		page = int64(binary.NativeEndian.Uint32(meta[pageSizeAt:]))
	}
	return nil
}
