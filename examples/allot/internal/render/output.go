package render

import (
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/term"
)

// Output returns a writer for a job's output. On a terminal it keeps text, colours
// and progress bars, and drops every other escape: those can set the clipboard, or
// have the terminal type. Anything else gets the bytes as they are.
func Output(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &harmless{w: w}
	}
	return w
}

const (
	esc = 0x1b
	// longestEscape bounds what is held back. The rest of a longer one shows as text.
	longestEscape = 4096
)

var (
	// An escape is a control sequence, a string such as a title, or a short one. A
	// string ends at the line's end at the latest, and ESC \ is a short escape.
	wholeEscape = regexp.MustCompile(`^\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*\x07?|[ -/]*[0-~]|)`)
	// partialEscape may be completed by the next write.
	partialEscape = regexp.MustCompile(`^\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*|[ -/]*)$`)
	// keptEscape sets colours, erases within the line, or moves up to an earlier bar.
	keptEscape = regexp.MustCompile(`^\x1b\[[0-9;:]*[mKA]$`)
)

type harmless struct {
	w    io.Writer
	held []byte // an escape or a character that is not whole yet
}

func (h *harmless) Write(p []byte) (int, error) {
	var out []byte
	rest := append(h.held, p...)
	for utf8.FullRune(rest) {
		r, n := utf8.DecodeRune(rest)
		if r == esc {
			start := rest[:min(len(rest), longestEscape)]
			if len(start) < longestEscape && partialEscape.Match(start) {
				break
			}
			if n = len(wholeEscape.Find(start)); keptEscape.Match(rest[:n]) {
				out = append(out, rest[:n]...)
			}
		} else if r == '\n' || r == '\r' || r == '\t' || r == '\b' || !hidden(r) {
			out = utf8.AppendRune(out, r)
		}
		rest = rest[n:]
	}
	h.held = append([]byte(nil), rest...)
	_, err := h.w.Write(out)
	return len(p), err
}
