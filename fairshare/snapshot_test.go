package fairshare_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// storedPool has one of everything that a snapshot holds. It is the history
// behind testdata/v1.snapshot, and must not change.
func storedPool(tb testing.TB) pool {
	p := newPoolAt(tb, fairshare.Config{}, -week, 64, "language", "language/pretrain", "language/old", "vision")
	p.start("language/pretrain", 16, 8*hour)
	p.start("language/old", 2, hour)
	p.Advance(-2*day + time.Minute)
	p.must(p.SetCapacity(48))
	p.must(p.SetShare(p.group("language"), 3))
	p.must(p.Remove(p.group("language/old")))
	p.Advance(90 * time.Second)
	p.start("vision", 8, 4*hour)
	p.must(p.Report(p.group("vision"), 4, -day, -12*hour))
	return p
}

// Every release must read this file as it is: add files, never replace them.
func TestReadsVersion1(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.snapshot")
	require.NoError(t, err)
	p, want := pool{restore(t, data), t}, storedPool(t)
	assert.Equal(t, standings(want.Ledger), standings(p.Ledger))
	assert.Equal(t, amount(18, week), p.standing("language").Usage)
	assert.Equal(t, amount(32, 5*day+time.Minute)+amount(36, 2*day-time.Minute), p.standing("language").Entitlement)

	for _, p := range []pool{p, want} {
		p.Advance(hour)
		p.must(p.Settle(3, hour+90*time.Second))
		p.must(p.Settle(2, hour))
		assert.Equal(t, amount(8+4*12, hour), p.standing("vision").Usage)
		p.Advance(3 * day)
	}
	assert.Equal(t, standings(want.Ledger), standings(p.Ledger))
}

func TestSnapshotWithinAStream(t *testing.T) {
	p := newBusyPool(t, fairshare.Config{HalfLife: day}, 400, 300) // Several frames.
	stream := bytes.NewBuffer(append(snapshot(t, p.Ledger), "what follows"...))
	l, err := fairshare.Restore(iotest.HalfReader(stream))
	require.NoError(t, err)
	assert.Equal(t, "what follows", stream.String())
	assert.Equal(t, standings(p.Ledger), standings(l))
	assert.Equal(t, p.Standing(p.pick(0)), l.View().Standing(p.pick(0)))
}

func TestDamagedSnapshots(t *testing.T) {
	good := snapshot(t, storedPool(t).Ledger)
	for i := range good {
		_, err := fairshare.Restore(bytes.NewReader(good[:i]))
		require.ErrorIs(t, err, fairshare.ErrCorrupt, "cut at %d", i)

		bad := slices.Clone(good)
		bad[i] ^= 0x10
		_, err = fairshare.Restore(bytes.NewReader(bad))
		if i >= versionAt && i < versionAt+4 {
			require.ErrorIs(t, err, fairshare.ErrVersion)
		} else {
			require.ErrorIs(t, err, fairshare.ErrCorrupt, "changed at %d", i)
		}
	}
}

func TestFailedIOIsNotCorruption(t *testing.T) {
	broken := errors.New("broken disk")
	_, err := fairshare.Restore(iotest.ErrReader(broken))
	assert.ErrorIs(t, err, broken)
	assert.NotErrorIs(t, err, fairshare.ErrCorrupt)

	r, w := io.Pipe()
	r.CloseWithError(broken)
	_, err = storedPool(t).WriteTo(w)
	assert.ErrorIs(t, err, broken)
}

// Offsets in a snapshot of one frame.
const (
	versionAt = 16
	bodyAt    = versionAt + 4 + 8
)

// FuzzRead gives its input good checksums, to reach the checks behind them.
func FuzzRead(f *testing.F) {
	decaying := newPoolAt(f, fairshare.Config{Step: hour, HalfLife: 2 * hour}, 0, 8, "a", "a/b")
	decaying.start("a/b", 1, 8*hour)
	decaying.Advance(3 * hour)
	good := snapshot(f, storedPool(f).Ledger)
	for _, data := range [][]byte{good, snapshot(f, decaying.Ledger)} {
		f.Add(data[bodyAt : len(data)-8])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		le, sum := binary.LittleEndian, crc32.ChecksumIEEE(body)
		data := le.AppendUint32(le.AppendUint32(slices.Clone(good[:versionAt+4]), uint32(len(body))), sum)
		data = le.AppendUint32(le.AppendUint32(append(data, body...), 0), sum)
		l, err := fairshare.Restore(bytes.NewReader(data))
		if err != nil {
			require.ErrorIs(t, err, fairshare.ErrCorrupt)
			return
		}
		require.Equal(t, standings(l), standings(restore(t, snapshot(t, l))))

		line := l.NewLine()
		for g := range l.Groups() {
			line.Add(g)
		}
		l.Advance(l.NextStep())
		_ = l.Settle(1, l.Now()) // There may be no such run.
		l.Clone().Advance(l.Now() + 30*day)
		require.Equal(t, slices.SortedFunc(l.Groups(), l.Compare), slices.Collect(line.All()))
		for g := range l.Groups() {
			require.NoError(t, l.Remove(g))
		}
	})
}
