package console

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEscapeKey(t *testing.T) {
	for _, tt := range []struct {
		typed, sent string
		detach      bool
	}{
		{"add", "add", false},
		{"a\x1ddb", "a", true},
		{"\x1d\x1dd", "\x1dd", false},
		{"\x1dxd", "\x1dxd", false},
	} {
		var (
			escape escapeKey
			sent   []byte
			detach bool
		)
		for i := 0; i < len(tt.typed) && !detach; i++ {
			var keys []byte
			keys, detach = escape.filter([]byte{tt.typed[i]})
			sent = append(sent, keys...)
		}
		assert.Equal(t, tt.sent, string(sent))
		assert.Equal(t, tt.detach, detach, "%q", tt.typed)
	}
}

func TestTheAlternateScreenIsLeftOnlyIfInUse(t *testing.T) {
	var m modes
	m.observe([]byte("vim\n" + enterAlternate[:3]))
	m.observe([]byte(enterAlternate[3:] + "a file of some length"))
	assert.Equal(t, leaveAlternate+plainModes+"\r\n", m.undo())

	m.observe([]byte(enterAlternate + "file" + leaveAlternate + "\n"))
	assert.Equal(t, plainModes, m.undo())
}
