package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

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
		if err := walk.tree(uint64(tx.Cursor().Bucket().Root()), nil, nil); err != nil {
			return err
		}
		keys := tx.Bucket(bucket)
		if keys == nil {
			return damaged("it holds nothing of allot's")
		}
		var count uint64
		err := keys.ForEach(func(k, v []byte) error {
			count++
			_, err := read(keys, k, v)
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
