package udp

import "time"

// Alarm is a timer that one goroutine waits on.
type Alarm interface {
	// Set makes the alarm ring once after d, in place of any earlier setting. It
	// is for one goroutine at a time, and not for use after Close.
	Set(d time.Duration)
	// Wait waits for a ring, and reports false once the alarm is closed.
	Wait() bool
	Close()
}

// NewAlarm returns an alarm that is not set.
func NewAlarm(portable bool) (Alarm, error) {
	if portable {
		return newPortableAlarm(), nil
	}
	return newNativeAlarm()
}

type portableAlarm struct {
	timer  *time.Timer
	closed chan struct{}
}

func newPortableAlarm() *portableAlarm {
	a := &portableAlarm{time.NewTimer(time.Hour), make(chan struct{})}
	a.timer.Stop()
	return a
}

func (a *portableAlarm) Set(d time.Duration) { a.timer.Reset(d) }
func (a *portableAlarm) Close()              { close(a.closed) }

func (a *portableAlarm) Wait() bool {
	select {
	case <-a.timer.C:
		return true
	case <-a.closed:
		return false
	}
}
