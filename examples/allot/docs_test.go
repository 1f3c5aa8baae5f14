package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func researchersGuide(t *testing.T) string {
	text, err := os.ReadFile("../../docs/researcher.md")
	require.NoError(t, err)
	return string(text)
}

// Most commands of the guide name jobs and groups that only a reader has, so they
// are parsed. The next test runs those that can stand alone.
func TestTheGuideNamesRealCommandsAndFlags(t *testing.T) {
	commands := regexp.MustCompile("(?m)(?:^|`|&& )allot ([a-z][^`>&\n]*)").FindAllStringSubmatch(researchersGuide(t), -1)
	require.Greater(t, len(commands), 40)
	for _, command := range commands {
		words := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(command[1], -1)
		cmd, rest, err := rootCommand().Find(words)
		require.NoError(t, err, command[1])
		require.NoError(t, cmd.ParseFlags(rest), command[1])
		assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), command[1])
	}
}

func TestTheGuidesFirstJobAndJobFileRun(t *testing.T) {
	d, guide := newDesk(t), researchersGuide(t)
	block := func(language, holding string) string {
		match := regexp.MustCompile("```" + language + "\n([^`]*" + holding + "[^`]*)```").FindStringSubmatch(guide)
		require.NotNil(t, match, holding)
		return match[1]
	}
	for name, content := range map[string]string{
		// The machine that tests may have less memory than the example asks for.
		"pretrain.yaml": strings.Replace(block("yaml", "command"), "16G", "16M", 1),
		"python":        "#!/bin/sh\n",
		"torchrun":      "#!/bin/sh\necho \"$* on $NPROC_PER_NODE\"\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o700))
	}
	script := "PATH=$PWD:$PATH\n" + block("sh", "CUDA_VISIBLE_DEVICES") + block("sh", "pretrain.yaml") + "allot logs -f 2"
	out, err := d.command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "0,1\n")
	assert.Contains(t, string(out), "train.py --lr 3e-4 on 4\n")
}
