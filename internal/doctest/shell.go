package doctest

import (
	"regexp"
	"slices"
	"strings"
)

// Line is one line of a script, with its continuations and its here-document.
type Line struct {
	Text string
	// Commands are the words of each simple command, without quotes,
	// redirections, assignments in front, or sudo.
	Commands [][]string
}

var (
	lexeme       = regexp.MustCompile(`#.*|\d?[<>]+&?-?|[|&;()]|(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s|&;()<>'"])+`)
	redirection  = regexp.MustCompile(`^\d?[<>]`)
	assignment   = regexp.MustCompile(`^\w+=`)
	hereDocument = regexp.MustCompile(`<<-?\s*['"]?(\w+)`)
	unquote      = strings.NewReplacer(`'`, "", `"`, "")
)

// Lines splits a script. If any line begins with the prompt "$ ", the lines that
// do not are taken for output.
func Lines(script string) []Line {
	transcript := strings.Contains("\n"+script, "\n$ ")
	rest := strings.Split(strings.ReplaceAll(script, "\\\n", " "), "\n")
	var lines []Line
	for len(rest) > 0 {
		text, prompted := strings.CutPrefix(rest[0], "$ ")
		if rest = rest[1:]; transcript && !prompted {
			continue
		}
		line := Line{text, commands(text)}
		if end := hereDocument.FindStringSubmatch(text); end != nil {
			for done := false; !done && len(rest) > 0; rest = rest[1:] {
				line.Text += "\n" + rest[0]
				done = rest[0] == end[1]
			}
		}
		if len(line.Commands) > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

func commands(line string) (all [][]string) {
	var words []string
	redirected := false
	for _, word := range append(lexeme.FindAllString(line, -1), ";") {
		switch {
		case strings.Contains("|&;()", word):
			if len(words) > 0 {
				all = append(all, words)
			}
			words = nil
		case word[0] == '#' || redirected || redirection.MatchString(word):
		case len(words) == 0 && (word == "sudo" || assignment.MatchString(word)):
		default:
			words = append(words, unquote.Replace(word))
		}
		redirected = redirection.MatchString(word)
	}
	return all
}

// Lines returns every line of the page that may be a command, whether it stands
// in a block or in a sentence.
func (p Page) Lines() []Line {
	var lines []Line
	for _, block := range p.Blocks {
		if block.IsShell() {
			lines = append(lines, Lines(block.Text)...)
		}
	}
	for _, text := range p.Spans {
		lines = append(lines, Lines(text)...)
	}
	return lines
}

// IsShell reports whether the block holds commands.
func (b Block) IsShell() bool {
	return slices.Contains([]string{"sh", "bash", "shell", "console"}, b.Language)
}
