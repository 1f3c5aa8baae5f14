// Package doctest finds the code, commands and links in the project's Markdown,
// so that tests can check them. CONTRIBUTING.md says what is checked; the test
// of commands is beside the allot binary.
package doctest

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

// Page is one Markdown file.
type Page struct {
	Path string
	// Blocks are fenced or indented code. An indented block has the language "sh".
	Blocks []Block
	// Spans are the pieces of code within sentences, and Links the links' targets.
	Spans, Links []string
	// Anchors are the names by which links reach the headings.
	Anchors []string
}

// Block is a block of code.
type Block struct {
	Where    string // "path:line"
	Language string
	Text     string
	// Needs is the reason in a "<!-- needs: a cluster -->" above it, which keeps
	// it from being run.
	Needs string
}

// Pages reads the Markdown at the top of a checkout and under docs/.
func Pages(checkout fs.FS) ([]Page, error) {
	top, _ := fs.Glob(checkout, "*.md") // The patterns are valid.
	docs, _ := fs.Glob(checkout, "docs/*.md")
	var pages []Page
	for _, path := range append(top, docs...) {
		text, err := fs.ReadFile(checkout, path)
		if err != nil {
			return nil, err
		}
		pages = append(pages, Parse(path, string(text)))
	}
	return pages, nil
}

var (
	needs       = regexp.MustCompile(`^<!-- needs: (.+) -->$`)
	heading     = regexp.MustCompile(`^#+ +(.+)`)
	span        = regexp.MustCompile("`([^`]+)`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)|(?:src|href)="([^"]+)"`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// Parse reads the plain Markdown that these docs are written in.
func Parse(path, text string) Page {
	page := Page{Path: path}
	var prose strings.Builder
	var reason string
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		block := Block{Where: fmt.Sprintf("%s:%d", path, i+1), Language: "sh", Needs: reason}
		switch {
		case line == "":
			continue
		case strings.HasPrefix(line, "```"):
			block.Language = line[3:]
			indent, _, _ := strings.Cut(lines[i], "`")
			for i++; i < len(lines) && strings.TrimSpace(lines[i]) != "```"; i++ {
				block.Text += strings.TrimPrefix(lines[i], indent) + "\n"
			}
		case strings.HasPrefix(lines[i], "    ") && i > 0 && (lines[i-1] == "" || reason != ""):
			for ; i < len(lines) && strings.HasPrefix(lines[i], "    "); i++ {
				block.Text += lines[i][4:] + "\n"
			}
			i--
		case needs.MatchString(line):
			reason = needs.FindStringSubmatch(line)[1]
			continue
		default:
			if title := heading.FindStringSubmatch(line); title != nil {
				page.Anchors = append(page.Anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			prose.WriteString(line + " ")
		}
		if reason = ""; block.Text != "" {
			page.Blocks = append(page.Blocks, block)
		}
	}
	for _, match := range span.FindAllStringSubmatch(prose.String(), -1) {
		page.Spans = append(page.Spans, match[1])
	}
	for _, match := range link.FindAllStringSubmatch(span.ReplaceAllString(prose.String(), ""), -1) {
		page.Links = append(page.Links, match[1]+match[2])
	}
	return page
}
