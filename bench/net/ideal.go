//go:build linux

package main

import (
	"cmp"
	"slices"
	"time"
)

// wireCost is the bytes on the testbed's links for each byte of a TCP stream.
const wireCost = 1514.0 / 1448

// ideal returns what the arrivals would take if each receiver's link always
// served the message with the least left, and nothing else took any time.
func (s *scenario) ideal() (samples []sample) {
	var byReceiver [hosts + 1][]arrival
	for host := 1; host <= hosts; host++ {
		for _, a := range s.arrivals(host) {
			byReceiver[a.to] = append(byReceiver[a.to], a)
		}
	}
	type message struct {
		arrival
		left time.Duration
	}
	for _, arrivals := range byReceiver {
		slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
		var queue []message // The least left is last.
		var now time.Duration
		serveUntil := func(end time.Duration) {
			for ; len(queue) > 0; queue = queue[:len(queue)-1] {
				m := &queue[len(queue)-1]
				if now+m.left > end {
					m.left -= end - now
					break
				}
				now += m.left
				samples = append(samples, sample{m.size, now - m.at})
			}
			now = end
		}
		for _, a := range arrivals {
			serveUntil(a.at)
			m := message{a, time.Duration(float64(a.size) * wireCost * 8e3 / float64(s.Mbit))}
			i, _ := slices.BinarySearchFunc(queue, m, func(a, b message) int { return cmp.Compare(b.left, a.left) })
			queue = slices.Insert(queue, i, m)
		}
		serveUntil(1 << 62)
	}
	return samples
}
