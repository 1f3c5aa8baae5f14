// Package console lends the user's terminal to a remote one, and gives it back in
// working order.
package console

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"
)

// Console is a terminal in raw mode, or a pair of pipes.
type Console struct {
	out io.Writer
	// fd and cooked are set for a terminal.
	fd     int
	cooked *term.State

	keys chan []byte
	// listening is set during Input, and listened from the end of the first on.
	listening, listened atomic.Bool
	// replaying is set from Replay to the first key.
	replaying atomic.Bool
	modes     modes
}

// Input is keys, or a new size of the window.
type Input struct {
	Keys          []byte
	Rows, Columns int
}

// Open starts to read in, for as long as the process lives. On a terminal it calls
// detach at Ctrl-] d, at Ctrl-C while nobody takes [Console.Input], and at a hangup.
func Open(in io.Reader, out io.Writer, detach func()) (*Console, error) {
	// The queue is long, so that the detach key is seen while the server is slow.
	c := &Console{out: out, keys: make(chan []byte, 4096)}
	if file, ok := in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		var err error
		c.fd = int(file.Fd())
		if c.cooked, err = term.MakeRaw(c.fd); err != nil {
			return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
		}
	}
	go c.read(in, detach)
	return c, nil
}

func (c *Console) read(in io.Reader, detach func()) {
	const ctrlC = 3
	var escape escapeKey
	for buffer := make([]byte, 4096); ; {
		n, err := in.Read(buffer)
		keys, leave := bytes.Clone(buffer[:n]), false
		if c.cooked != nil {
			keys, leave = escape.filter(keys)
			leave = leave || err != nil
			if !c.listening.Load() {
				leave = leave || bytes.IndexByte(keys, ctrlC) >= 0
				// Keys that were meant for one attempt must not reach the next.
				if leave || c.listened.Load() {
					keys = nil
				}
			}
		}
		if len(keys) > 0 {
			c.replaying.Store(false)
			c.keys <- keys
		}
		if leave {
			c.awaitDelivery()
			detach()
		}
		if leave || err != nil {
			return
		}
	}
}

// awaitDelivery gives the last keys a moment to arrive. An empty batch is taken
// only when the batch before it has been dealt with, or together with it.
func (c *Console) awaitDelivery() {
	deadline := time.Now().Add(time.Second)
	for range 2 {
		select {
		case c.keys <- nil:
		default:
		}
		for len(c.keys) > 0 && c.listening.Load() && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// Input yields the window's size, and then keys and new sizes until ctx ends.
// Keys that pile up meanwhile come together.
func (c *Console) Input(ctx context.Context) iter.Seq[Input] {
	return func(yield func(Input) bool) {
		resized := make(chan os.Signal, 1)
		if c.cooked != nil {
			signal.Notify(resized, syscall.SIGWINCH)
			defer signal.Stop(resized)
			c.listening.Store(true)
			defer func() {
				c.listened.Store(true)
				c.listening.Store(false)
				for len(c.keys) > 0 {
					<-c.keys
				}
			}()
			// A full-screen program draws itself anew only if the size changes.
			size := c.size()
			if size.Rows > 1 && (!yield(Input{Rows: size.Rows - 1, Columns: size.Columns}) || !yield(size)) {
				return
			}
		}
		for {
			var input Input
			select {
			case <-ctx.Done():
				return
			case <-resized:
				input = c.size()
			case input.Keys = <-c.keys:
				for len(c.keys) > 0 && len(input.Keys) < 8<<10 {
					input.Keys = append(input.Keys, <-c.keys...)
				}
			}
			if (len(input.Keys) > 0 || input.Rows > 0) && !yield(input) {
				return
			}
		}
	}
}

func (c *Console) size() (size Input) {
	size.Columns, size.Rows, _ = term.GetSize(c.fd) // Zero stands for unknown.
	return size
}

// Replay says that old output comes next. Its questions to the terminal are then
// left out, or the answers would be typed into whatever runs now.
func (c *Console) Replay() { c.replaying.Store(true) }

// Write shows the remote terminal's output.
func (c *Console) Write(p []byte) (int, error) {
	shown := p
	if c.replaying.Load() {
		shown = queries.ReplaceAll(p, nil)
	}
	c.modes.observe(shown)
	_, err := c.out.Write(shown)
	return len(p), err
}

// Reset undoes what remote programs did to the terminal, and starts a new line.
func (c *Console) Reset() {
	c.replaying.Store(false)
	if c.cooked != nil {
		_, _ = io.WriteString(c.out, c.modes.undo()) // Nothing can be done for a terminal that is gone.
	}
}

// Close leaves raw mode.
func (c *Console) Close() {
	if c.cooked != nil {
		_ = term.Restore(c.fd, c.cooked)
	}
}

// Lines returns w as a writer of ordinary text, which raw mode would stagger.
func (c *Console) Lines(w io.Writer) io.Writer {
	if c.cooked == nil {
		return w
	}
	return lines{w}
}

type lines struct{ w io.Writer }

func (l lines) Write(p []byte) (int, error) {
	_, err := l.w.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}
