package udp

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// timerFile is an alarm on a timerfd. An idle Go process rounds its own timers
// up to a millisecond, which is longer than the pacer's whole queue.
type timerFile struct {
	fd    uintptr
	file  *os.File
	raw   syscall.RawConn
	rings uint64
	read  func(fd uintptr) bool
}

func newNativeAlarm() (Alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create timer: %w", err)
	}
	a := &timerFile{fd: uintptr(fd), file: os.NewFile(uintptr(fd), "timerfd")}
	a.read = func(fd uintptr) bool {
		_, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&a.rings)), unsafe.Sizeof(a.rings))
		return errno == 0
	}
	a.raw, err = a.file.SyscallConn()
	return a, err
}

func (a *timerFile) Set(d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(d, 1)))} // Zero would disarm it.
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, a.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

func (a *timerFile) Wait() bool { return a.raw.Read(a.read) == nil }
func (a *timerFile) Close()     { _ = a.file.Close() }
