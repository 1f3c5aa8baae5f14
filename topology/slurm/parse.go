package slurm

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/allot-sched/allot/internal/plaintext"
	"github.com/allot-sched/allot/topology"
)

// Parse reads a topology.conf of switches, of blocks, or of both.
//
// A switch's tier is its height above the nodes. Switches of one tier that
// share a child switch, or that list the very same nodes, become one domain
// under the first of their names. A node that is otherwise listed twice keeps
// the place with the first name, and is reported. The nodes of a lone switch
// named "no-topology" have no path.
//
// What slurmctld would refuse is an error that names the line.
func Parse(text []byte) (*topology.Tree, error) {
	var l layout
	for number, line := range statements(string(plaintext.Clean(text))) {
		if err := l.parseLine(number, line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(l.switches)+len(l.blocks) == 0 {
		return nil, errors.New("no SwitchName or BlockName line")
	}
	return l.tree()
}

// statements yields each logical line, without comments, and the number of the
// line on which it starts.
func statements(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		number, start := 0, 1
		for line := range strings.Lines(text) {
			number++
			line, _, _ = strings.Cut(line, "#")
			line, continued := strings.CutSuffix(strings.TrimRight(line, " \t\n"), `\`)
			if joined.WriteString(line); continued {
				continue
			}
			if strings.TrimSpace(joined.String()) != "" && !yield(start, joined.String()) {
				return
			}
			joined.Reset()
			start = number + 1
		}
		if strings.TrimSpace(joined.String()) != "" {
			yield(start, joined.String())
		}
	}
}

type pair struct{ key, value string }

// parsePairs splits a line into Key=value pairs. Like Slurm it allows quotes
// and spaces around "="; it also allows spaces after a list's commas.
func parsePairs(line string) ([]pair, error) {
	var pairs []pair
	for line = strings.TrimSpace(line); line != ""; line = strings.TrimSpace(line) {
		key, rest, ok := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); !ok || strings.ContainsAny(key, " \t") {
			return nil, fmt.Errorf("%q is not Key=value", excerpt(strings.Fields(line)[0]))
		}
		var value string
		if rest = strings.TrimSpace(rest); strings.HasPrefix(rest, `"`) {
			if value, line, ok = strings.Cut(rest[1:], `"`); !ok {
				return nil, fmt.Errorf("the value of %q has no closing quote", excerpt(key))
			}
		} else {
			end := valueEnd(rest)
			value, line = rest[:end], rest[end:]
		}
		if pairs = append(pairs, pair{key, value}); len(pairs) > 4 {
			break // some key is unknown or repeated, which the caller reports
		}
	}
	return pairs, nil
}

func valueEnd(s string) int {
	end, inBrackets := 0, false
	for word := range strings.FieldsSeq(s) {
		if end > 0 && (strings.Contains(word, "=") || !inBrackets && s[end-1] != ',' && word[0] != ',') {
			break
		}
		if i := strings.LastIndexAny(word, "[]"); i >= 0 {
			inBrackets = word[i] == '['
		}
		end += strings.Index(s[end:], word) + len(word)
	}
	return end
}

func (l *layout) parseLine(number int, line string) error {
	pairs, err := parsePairs(line)
	if err != nil {
		return err
	}
	head, pairs := pairs[0], pairs[1:]
	switch strings.ToLower(head.key) {
	case "switchname":
		values, err := pick(pairs, "Nodes", "Switches", "LinkSpeed")
		if err != nil {
			return err
		}
		if speed := values[2]; speed != "" {
			if _, err := strconv.ParseUint(speed, 10, 32); err != nil {
				return fmt.Errorf("LinkSpeed %q is not a number", excerpt(speed))
			}
		}
		return l.addSwitch(number, head.value, values[0], values[1])
	case "blockname":
		values, err := pick(pairs, "Nodes")
		if err != nil {
			return err
		}
		return l.addBlock(number, head.value, values[0])
	case "blocksizes":
		for size := range strings.SplitSeq(head.value, ",") {
			if n, err := strconv.Atoi(strings.TrimSpace(size)); err != nil || n < 1 {
				return fmt.Errorf("block size %q is not a positive number", excerpt(size))
			}
		}
		if len(pairs) > 0 {
			return fmt.Errorf("unexpected key %q after BlockSizes", excerpt(pairs[0].key))
		}
		return nil
	}
	return fmt.Errorf("unknown key %q: a line starts with SwitchName, BlockName or BlockSizes", excerpt(head.key))
}

// pick returns the value of each key, and refuses any other.
func pick(pairs []pair, keys ...string) ([]string, error) {
	values := make([]string, len(keys))
	seen := make([]bool, len(keys))
next:
	for _, p := range pairs {
		for i, key := range keys {
			if !strings.EqualFold(p.key, key) {
				continue
			}
			if seen[i] {
				return nil, fmt.Errorf("%s is given twice", key)
			}
			values[i], seen[i] = p.value, true
			continue next
		}
		return nil, fmt.Errorf("unknown key %q: expected one of %s", excerpt(p.key), strings.Join(keys, ", "))
	}
	return values, nil
}
