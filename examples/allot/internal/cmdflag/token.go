package cmdflag

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/allot-sched/allot/internal/plaintext"
)

// ReadToken reads the file that --token-file names. No error quotes its contents.
func ReadToken(path string) (string, error) {
	const longest = 4096
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, longest))
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	words := strings.Fields(string(plaintext.Clean(text)))
	if len(words) != 1 || len(text) == longest {
		return "", fmt.Errorf("%s should hold one token and nothing else", path)
	}
	return words[0], nil
}
