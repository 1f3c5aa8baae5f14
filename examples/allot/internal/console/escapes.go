package console

import (
	"bytes"
	"regexp"
)

// escapeKey finds Ctrl-] d among keys. Ctrl-] twice sends one, and before any
// other key it is sent as it was typed.
type escapeKey struct{ pending bool }

func (e *escapeKey) filter(typed []byte) (keys []byte, detach bool) {
	const prefix, ctrlD = 0x1d, 4
	for _, key := range typed {
		switch {
		case e.pending && (key == 'd' || key == ctrlD):
			return keys, true
		case e.pending && key != prefix:
			keys = append(keys, prefix, key)
		case e.pending || key != prefix:
			keys = append(keys, key)
		}
		e.pending = !e.pending && key == prefix
	}
	return keys, false
}

// queries matches requests for the terminal's identity, cursor, modes, size and
// colours.
var queries = regexp.MustCompile(`\x1b\[(?:[>=]?0?c|\??[56]n|\??\d+\$p|>0?q|\?u|1[468]t)|\x1b\][\d;]+\?(?:\x07|\x1b\\)|\x1bP[$+]q[^\x1b]*\x1b\\`)

const (
	enterAlternate = "\x1b[?1049h"
	leaveAlternate = "\x1b[?1049l"
	// plainModes resets colours and the keypad, shows the cursor, and turns off the
	// reporting of the mouse, the focus and pastes.
	plainModes = "\x1b[0m\x1b>\x1b[?1l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l"
)

// modes follows whether the alternate screen is in use, since leaving it when it
// is not would move the cursor.
type modes struct {
	alternate bool
	// recent is the end of the output, where a sequence may have been cut in two.
	recent []byte
}

func (m *modes) observe(output []byte) {
	m.recent = append(m.recent, output...)
	entered, left := bytes.LastIndex(m.recent, []byte(enterAlternate)), bytes.LastIndex(m.recent, []byte(leaveAlternate))
	if entered != left {
		m.alternate = entered > left
	}
	m.recent = append(m.recent[:0], m.recent[max(0, len(m.recent)-len(enterAlternate)):]...)
}

func (m *modes) undo() string {
	undo := plainModes
	if m.alternate {
		undo = leaveAlternate + undo
	}
	if len(m.recent) > 0 && !bytes.HasSuffix(m.recent, []byte("\n")) {
		undo += "\r\n"
	}
	*m = modes{}
	return undo
}
