package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"
)

// LogOptions selects part of a job's output. Stdout and stderr are one stream.
type LogOptions struct {
	// Attempt is the last one by default.
	Attempt int
	Rank    int
	// Offset is the first byte wanted. A negative one counts from the end.
	Offset int64
	// Follow waits for the attempt to start, and goes on until it has ended.
	Follow bool
}

// Log copies the output of one attempt to w, and returns its number: zero if
// the job has not run. While following, it picks up where it was after a lost
// connection. Output that the node has dropped is skipped.
func (c *Client) Log(ctx context.Context, id string, opts LogOptions, w io.Writer) (attempt int, err error) {
	return c.copyOutput(ctx, jobPath(id, "/log"), opts, w)
}

// Attach copies a session's terminal to w, from its recent past on, until the
// attempt ends. If the session waits, so does Attach. Cancel ctx to detach.
func (c *Client) Attach(ctx context.Context, id string, w io.Writer) (attempt int, err error) {
	const scrollback = 16 << 10
	return c.copyOutput(ctx, jobPath(id, "/terminal"), LogOptions{Offset: -scrollback, Follow: true}, w)
}

// Type sends input to a session's terminal. Make one call at a time, to keep
// the order. It fails with [CodeConflict] while the session is not running.
func (c *Client) Type(ctx context.Context, id string, in TerminalInput) error {
	return c.do(ctx, call{method: http.MethodPost, path: jobPath(id, "/terminal"), body: in, once: true}, nil)
}

// copyOutput relies on the server to end a body cleanly only when the output is
// complete, and to break it off otherwise.
func (c *Client) copyOutput(ctx context.Context, path string, opts LogOptions, w io.Writer) (int, error) {
	for {
		resp, err := c.open(ctx, get(path, params("attempt", number(int64(opts.Attempt)),
			"rank", number(int64(opts.Rank)), "offset", number(opts.Offset), "follow", flag(opts.Follow))))
		if err != nil {
			return opts.Attempt, err
		}
		opts.Attempt, _ = strconv.Atoi(resp.Header.Get(HeaderAttempt))
		opts.Offset, _ = strconv.ParseInt(resp.Header.Get(HeaderOffset), 10, 64)
		out := &failingWriter{w: w}
		n, err := io.Copy(out, resp.Body)
		resp.Body.Close()
		if err == nil || out.failed {
			return opts.Attempt, err
		}
		opts.Offset += n
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return opts.Attempt, err
		}
	}
}

// failingWriter tells a failed write from a failed read.
type failingWriter struct {
	w      io.Writer
	failed bool
}

func (f *failingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	f.failed = err != nil
	return n, err
}

// Events follows the event stream, across lost connections, until an error.
func (c *Client) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		after := ""
		for {
			resp, err := c.open(ctx, get("/v1/events", params("after", after)))
			if err != nil {
				yield(Event{}, err)
				return
			}
			more := true
			for lines := bufio.NewScanner(resp.Body); more && lines.Scan(); {
				var e Event
				if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok && json.Unmarshal(data, &e) == nil {
					after, more = e.ID, yield(e, nil)
				}
			}
			resp.Body.Close()
			if !more {
				return
			}
			_ = sleep(ctx, 100*time.Millisecond) // The next call reports a cancellation.
		}
	}
}
