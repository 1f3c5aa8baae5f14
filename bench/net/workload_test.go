//go:build linux

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSizes(t *testing.T) {
	want := distribution{{100, 0.75}, {longSize, 1}}
	for _, text := range []string{
		"size_bytes,cumulative_fraction\n100,0.75\n5000000,1.0\n",
		"\xef\xbb\xbfSize_Bytes,cumulative_fraction\r\n\"100\", 0.75 \r\n\r\n5000000,1\r\n,\r\n",
		"# no header\n100,0.75\n5000000,1",
	} {
		got, err := parseSizes([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for text, problem := range map[string]string{
		"":                    "must end at 1",
		"100,0.5\n":           "must end at 1",
		"100,0.5\n50,1\n":     "line 2",
		"100,0.5\n200,NaN\n":  "line 2",
		"100,0.5\nlots,1\n":   "line 2",
		"100,0.5\n200,0.25\n": "line 2",
		"1\n":                 "line 1",
	} {
		_, err := parseSizes([]byte(text))
		assert.ErrorContains(t, err, problem, text)
	}
}

func TestArrivalsLoadEachReceiverAsAsked(t *testing.T) {
	for _, allToAll := range []bool{false, true} {
		s := scenario{Sizes: builtIn, Seed: 7, AllToAll: allToAll, Mbit: 200, Load: 0.8, Duration: 200 * time.Second}
		var bytes [hosts + 1]float64
		for host := 1; host <= hosts; host++ {
			for _, a := range s.arrivals(host) {
				bytes[a.to] += float64(a.size)
			}
		}
		assert.InEpsilon(t, 0.8*25e6*200, bytes[1], 0.05)
		assert.Equal(t, allToAll, bytes[2] > 0)
		assert.Equal(t, s.arrivals(2), s.arrivals(2))
	}
}

func TestIdealOnAQuietLink(t *testing.T) {
	s := scenario{Sizes: distribution{{longSize, 1}}, Mbit: 200, Load: 0.01, Duration: 400 * time.Second}
	assert.InDelta(t, 41.8, *summarise("", s.ideal()).LongP50, 0.1)
}

func TestSummarise(t *testing.T) {
	samples := []sample{{longSize, -1}, {shortMax + 1, time.Hour}}
	for i := 1; i <= 200; i++ {
		samples = append(samples, sample{shortMax, time.Duration(i) * time.Millisecond})
	}
	assert.Equal(t, line{Transport: "x", ShortP50: new(100.0), ShortP99: new(198.0), Calls: 202, Failed: 1}, summarise("x", samples))
}
