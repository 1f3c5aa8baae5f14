//go:build linux

package main

import (
	"math"
	"slices"
	"time"
)

// sample is one call. A call that failed or never ended has a negative latency.
type sample struct {
	Size    int
	Latency time.Duration
}

// line is one transport's result. A percentile of no messages is null.
type line struct {
	Transport string   `json:"transport"`
	ShortP50  *float64 `json:"short_p50_ms"`
	ShortP99  *float64 `json:"short_p99_ms"`
	LongP50   *float64 `json:"long_p50_ms"`
	LongP99   *float64 `json:"long_p99_ms"`
	Calls     int      `json:"calls"`
	Failed    int      `json:"failed"`
}

func summarise(name string, samples []sample) line {
	l := line{Transport: name, Calls: len(samples)}
	var short, long []time.Duration
	for _, s := range samples {
		switch {
		case s.Latency < 0:
			l.Failed++
		case s.Size <= shortMax:
			short = append(short, s.Latency)
		case s.Size >= longSize:
			long = append(long, s.Latency)
		}
	}
	l.ShortP50, l.ShortP99 = percentile(short, 50), percentile(short, 99)
	l.LongP50, l.LongP99 = percentile(long, 50), percentile(long, 99)
	return l
}

// percentile returns milliseconds, by nearest rank.
func percentile(latencies []time.Duration, p int) *float64 {
	if len(latencies) == 0 {
		return nil
	}
	slices.Sort(latencies)
	ms := math.Round(latencies[(len(latencies)*p+99)/100-1].Seconds()*1e6) / 1e3
	return &ms
}
