package journal

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/allot-sched/allot/examples/allot/internal/store"
)

// A backup is a gzip stream of backupMagic, then each key and each value after
// its length as a uvarint, and then an empty key.
const (
	backupPrefix = "allot backup " // Of every version.
	backupMagic  = backupPrefix + "1\n"
)

// incomplete stands in for the format while a store is being filled.
const incomplete = "incomplete"

// Pairs goes through every key of s. Entries may be appended meanwhile, since
// their parts sort after them, but no snapshot may be saved.
func Pairs(ctx context.Context, s store.Store) iter.Seq2[store.Pair, error] {
	all := store.All
	all.Limit = 64
	return store.Each(ctx, s, all)
}

// WriteBackup writes pairs to w as a backup.
func WriteBackup(w io.Writer, pairs iter.Seq2[store.Pair, error]) error {
	zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	buf := []byte(backupMagic)
	for p, err := range pairs {
		if err != nil {
			return err
		}
		buf = append(binary.AppendUvarint(buf, uint64(len(p.Key))), p.Key...)
		buf = append(binary.AppendUvarint(buf, uint64(len(p.Value))), p.Value...)
		if _, err := zip.Write(buf); err != nil {
			return err
		}
		buf = buf[:0]
	}
	if _, err := zip.Write(append(buf, 0)); err != nil {
		return err
	}
	return zip.Close()
}

// IsBackup reports whether r begins as a backup of any version does.
func IsBackup(r io.Reader) bool {
	zip, err := gzip.NewReader(r)
	if err != nil {
		return false
	}
	start, _ := io.ReadAll(io.LimitReader(zip, int64(len(backupPrefix))))
	return string(start) == backupPrefix
}

// ReadBackup goes through the pairs of a backup. One that is cut short or
// damaged ends with an error.
func ReadBackup(r io.Reader) iter.Seq2[store.Pair, error] {
	return func(yield func(store.Pair, error) bool) {
		if err := readBackup(r, func(p store.Pair) bool { return yield(p, nil) }); err != nil {
			yield(store.Pair{}, err)
		}
	}
}

func readBackup(r io.Reader, yield func(store.Pair) bool) error {
	errNotBackup := errors.New("not a backup that this release of allot can read")
	zip, err := gzip.NewReader(r)
	if err != nil {
		return errNotBackup
	}
	in := bufio.NewReader(zip)
	if magic, _ := in.Peek(len(backupMagic)); string(magic) != backupMagic {
		return errNotBackup
	}
	_, _ = in.Discard(len(backupMagic)) // It was just peeked at.
	field := func() ([]byte, error) {
		n, err := binary.ReadUvarint(in)
		if err != nil {
			return nil, err
		} else if n > store.MaxBytes {
			return nil, fmt.Errorf("a field of %d bytes", n)
		}
		data := make([]byte, n)
		_, err = io.ReadFull(in, data)
		return data, err
	}
	for {
		var value []byte
		key, err := field()
		if err == nil && len(key) == 0 {
			if _, err = io.Copy(io.Discard, in); err == nil { // This checks the checksum.
				return nil
			}
		} else if err == nil {
			value, err = field()
		}
		if err != nil {
			return fmt.Errorf("the backup is cut short or damaged: %w", err)
		}
		if !yield(store.Pair{Key: string(key), Value: value}) {
			return nil
		}
	}
}

// Fill copies pairs into a store that holds no state, or only what an unfinished
// Fill left. No server will start from it until all are there. Its epoch ends up
// no lower than that in pairs, nor than minEpoch.
func Fill(ctx context.Context, s store.Store, term store.Term, pairs iter.Seq2[store.Pair, error], minEpoch uint64) error {
	if format, err := store.Get(ctx, s, formatKey); err != nil {
		return err
	} else if format != nil && string(format) != incomplete && !strings.HasPrefix(string(format), movedTo) {
		return errors.New("it holds a cluster's state already; move that aside, or choose a new directory or prefix")
	}
	if err := term.Write(ctx, store.Batch{
		Puts: []store.Pair{{Key: formatKey, Value: []byte(incomplete)}},
		Deletes: []store.Range{
			{From: store.All.From, To: store.EpochKey},
			{From: store.Key(store.EpochKey).To, To: formatKey},
			{From: store.Key(formatKey).To, To: store.All.To},
		},
	}); err != nil {
		return err
	}
	var format []byte
	epoch, w := max(term.Epoch(), minEpoch), store.NewWriter(term)
	for p, err := range pairs {
		switch {
		case err != nil:
			return err
		case p.Key == formatKey:
			if format = p.Value; checkFormat(format) != nil {
				return checkFormat(format)
			}
		case p.Key == store.EpochKey:
			theirs, _ := strconv.ParseUint(string(p.Value), 10, 64)
			epoch = max(epoch, theirs)
		default:
			w.Put(ctx, p.Key, p.Value)
		}
	}
	if format == nil {
		return errors.New("there is no state to copy")
	}
	w.Put(ctx, store.EpochKey, strconv.AppendUint(nil, epoch, 10))
	w.Put(ctx, formatKey, format)
	return w.Flush(ctx)
}

// movedTo begins what stands in for the format once the state lives elsewhere.
const movedTo = "moved to "

// Retire marks a store whose state has been copied to the place named, so that
// no server starts from the stale copy. It may be filled again.
func Retire(ctx context.Context, term store.Term, place string) error {
	return term.Write(ctx, store.Batch{Puts: []store.Pair{{Key: formatKey, Value: []byte(movedTo + place)}}})
}
