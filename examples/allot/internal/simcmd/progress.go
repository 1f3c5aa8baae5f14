package simcmd

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// progress keeps one line of a terminal up to date during a long run.
type progress struct {
	out   io.Writer // Nil if it is no terminal.
	next  time.Time
	shown bool
}

func newProgress(out io.Writer) *progress {
	p := &progress{next: time.Now().Add(500 * time.Millisecond)}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.out = out
	}
	return p
}

// follow returns the callback for one simulation.
func (p *progress) follow(v variant) func(now time.Duration, arrived int) {
	if p.out == nil {
		return nil
	}
	return func(now time.Duration, arrived int) {
		if time.Now().Before(p.next) {
			return
		}
		p.next, p.shown = time.Now().Add(100*time.Millisecond), true
		fmt.Fprintf(p.out, "\r\x1b[KSimulating %.30q: day %.0f", v.name, now.Hours()/24)
		if until := v.config.Until; until > 0 {
			fmt.Fprintf(p.out, " of %.0f", until.Hours()/24)
		}
		fmt.Fprintf(p.out, ", %d of %d jobs in", arrived, len(v.config.Jobs))
	}
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
