package supervisor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

func openFIFO(path string, flags int) (int, error) {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

func openEvents(path string) (*os.File, error) {
	fd, err := openFIFO(path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS != "linux" {
		// kqueue does not tell when a FIFO's last writer leaves.
		_ = unix.SetNonblock(fd, false)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// send writes one line of JSON to a supervisor. The newline in front ends whatever
// an earlier sender left unfinished.
func send[T any](ctx context.Context, path string, message T) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	fd, err := openFIFO(path, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for data = append(append([]byte{'\n'}, data...), '\n'); len(data) > 0; {
		n, err := unix.Write(fd, data)
		if err == nil {
			data = data[n:]
			continue
		}
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "write", Path: path, Err: err}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// receive calls f with each whole message.
func receive[T any](from io.Reader, f func(T)) {
	lines := bufio.NewReader(from)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var message T
		if json.Unmarshal(line, &message) == nil {
			f(message)
		}
	}
}
