package infiniband_test

import (
	"bufio"
	"bytes"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/fabrictest"
)

func splitFields(text []byte) (fields int) {
	for lines := bufio.NewScanner(bytes.NewReader(text)); lines.Scan(); {
		fields += len(bytes.Fields(lines.Bytes()))
	}
	return fields
}

// BenchmarkTextToTree reads a three-tier fabric with eight rails and as many
// uplinks as host cables. Beside its own time it reports that time over the time
// to split the same text into lines and fields, taken in turn, and the bytes
// allocated over the size of the text.
func BenchmarkTextToTree(b *testing.B) {
	for _, hosts := range []int{1000, 10000} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			shape := fabrictest.FatTree{Hosts: hosts, PerRack: 32, Rails: 8, RacksPerPod: 16, Spines: 32, Cores: 1, SpinePerRail: true}
			text := fabrictest.Capture(&shape.Build().Fabric)
			var before, after runtime.MemStats
			var splitting time.Duration
			var allocated uint64
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				b.StopTimer()
				runtime.GC()
				start := time.Now()
				require.Positive(b, splitFields(text))
				splitting += time.Since(start)
				runtime.GC()
				runtime.ReadMemStats(&before)
				b.StartTimer()

				tree, err := read(text)

				b.StopTimer()
				runtime.ReadMemStats(&after)
				allocated += after.TotalAlloc - before.TotalAlloc
				require.NoError(b, err)
				require.Equal(b, []int{hosts, 3, 0}, []int{tree.Len(), tree.Tiers(), len(tree.Findings())})
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(splitting), "time/split")
			b.ReportMetric(float64(allocated)/float64(b.N)/float64(len(text)), "alloc/text")
		})
	}
}
