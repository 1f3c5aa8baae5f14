package state

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// MaxIndex is the highest index of an array's task.
const MaxIndex = 1<<31 - 2

// ID names a job, as "17", or a task of an array, as "17_3".
type ID struct {
	Seq uint64
	// Task is the index plus one, and zero outside an array.
	Task uint32
}

// ParseID reads what [ID.String] writes, and nothing else.
func ParseID(text string) (ID, error) {
	seq, index, isTask := strings.Cut(text, "_")
	n, ok := decimal(seq, 1<<62)
	id := ID{Seq: n}
	if isTask && ok {
		n, ok = decimal(index, MaxIndex)
		id.Task = uint32(n) + 1
	}
	if !ok {
		return ID{}, fmt.Errorf("%.40q is not a job id such as 17 or 17_3", text)
	}
	return id, nil
}

func decimal(text string, limit uint64) (uint64, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return n, err == nil && n <= limit && (text[0] != '0' || text == "0")
}

func (id ID) String() string {
	if id.Task == 0 {
		return strconv.FormatUint(id.Seq, 10)
	}
	return strconv.FormatUint(id.Seq, 10) + "_" + strconv.FormatUint(uint64(id.Task-1), 10)
}

// Compare orders ids by submission, and then by index.
func (id ID) Compare(other ID) int {
	if id.Seq != other.Seq {
		return cmp.Compare(id.Seq, other.Seq)
	}
	return cmp.Compare(id.Task, other.Task)
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
