// Package plaintext turns text as people save it into clean UTF-8.
package plaintext

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// Clean returns text as UTF-8 with "\n" line ends, and with no byte-order mark
// or terminal escape. Line numbers are kept. Text that is already clean is
// returned as it is; the argument is never modified.
func Clean(text []byte) []byte {
	if order := utf16Order(text); order != nil {
		text = fromUTF16(text, order)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if bytes.IndexByte(text, '\r') < 0 && bytes.IndexByte(text, esc) < 0 {
		return text
	}
	crEndsLines := bytes.IndexByte(text, '\n') < 0
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == esc:
			i += escapeLen(text[i:]) - 1
		case c != '\r':
			out = append(out, c)
		case crEndsLines:
			out = append(out, '\n')
		}
	}
	return out
}

const esc = 0x1b

// utf16Order recognises UTF-16 by its mark, or by two ASCII characters.
func utf16Order(b []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(b, []byte{0xff, 0xfe}), len(b) >= 4 && b[0] != 0 && b[1] == 0 && b[2] != 0 && b[3] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(b, []byte{0xfe, 0xff}), len(b) >= 4 && b[0] == 0 && b[1] != 0 && b[2] == 0 && b[3] != 0:
		return binary.BigEndian
	}
	return nil
}

func fromUTF16(b []byte, order binary.ByteOrder) []byte {
	out := make([]byte, 0, len(b)/2)
	for i := 0; i+1 < len(b); i += 2 {
		r := rune(order.Uint16(b[i:]))
		if utf16.IsSurrogate(r) && i+3 < len(b) {
			if r = utf16.DecodeRune(r, rune(order.Uint16(b[i+2:]))); r != utf8.RuneError {
				i += 2
			}
		}
		out = utf8.AppendRune(out, r)
	}
	return out
}

// escapeLen returns the length of the escape sequence that b starts with. It
// never reaches past the end of the line.
func escapeLen(b []byte) int {
	if len(b) < 2 || b[1] == '\n' {
		return 1
	}
	for i := 2; i < len(b); i++ {
		switch c := b[i]; {
		case c == '\n':
			return i
		case b[1] == '[': // colours and cursor moves
			if c >= '@' && c <= '~' {
				return i + 1
			}
		case b[1] == ']': // a window title, ended by a bell or another escape
			if c == '\a' {
				return i + 1
			}
			if c == esc {
				return i
			}
		case b[1] == '(' || b[1] == ')': // a character set
			return 3
		default:
			return 2
		}
	}
	return len(b)
}
