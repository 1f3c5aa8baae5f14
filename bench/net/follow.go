//go:build linux

package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// follow calls act at the time of each arrival. It sleeps on a timerfd, because
// Go's own timers can add a millisecond, which would count as latency.
func follow(start time.Time, plan []arrival, act func(int, arrival)) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timerfd")
	defer timer.Close()
	var rings [8]byte
	for i, a := range plan {
		if wait := a.at - time.Since(start); wait > 0 {
			if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil); err != nil {
				return err
			}
			if _, err := timer.Read(rings[:]); err != nil {
				return err
			}
		}
		act(i, a)
	}
	return nil
}
