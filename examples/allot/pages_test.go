package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/doctest"
	"github.com/allot-sched/allot/internal/fabrictest"
)

func docs(t *testing.T) []doctest.Page {
	pages, err := doctest.Pages(os.DirFS("../.."))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	return pages
}

// checkUsage says which subcommand or flag does not exist. It runs nothing.
func checkUsage(args []string) error {
	if len(args) > 0 && args[0] == "COMMAND" {
		return nil
	}
	root := rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	flags.AddFlagSet(cmd.PersistentFlags())
	flags.AddFlagSet(cmd.InheritedFlags())
	if len(rest) > 0 && cmd.HasSubCommands() && !strings.Contains(cmd.Use, " ") && regexp.MustCompile(`^[a-z]`).MatchString(rest[0]) {
		return fmt.Errorf("%s has no subcommand %s", cmd.CommandPath(), rest[0])
	}
	for _, arg := range rest {
		name, _, _ := strings.Cut(strings.Trim(arg, "[]"), "=")
		switch {
		case name == "--":
			return nil
		case strings.HasPrefix(name, "--") && flags.Lookup(name[2:]) == nil,
			regexp.MustCompile(`^-[a-zA-Z]`).MatchString(name) && flags.ShorthandLookup(name[1:2]) == nil:
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), name)
		}
	}
	return nil
}

// asAllot returns the arguments of a command that is allot in any of its guises.
func asAllot(words []string) (args []string, ok bool) {
	switch {
	case len(words) > 2 && slices.Equal(words[:3], []string{"go", "run", "./examples/allot"}):
		return words[3:], true
	case path.Base(words[0]) == "allot-topo" && !slices.Contains(words, "identify"):
		return append([]string{"topo"}, words[1:]...), true
	}
	return words[1:], path.Base(words[0]) == "allot"
}

func TestDocsNameRealCommandsAndFlags(t *testing.T) {
	for _, wrong := range []string{"simulate", "sim --job x", "topo draw", "topo convert -z"} {
		require.Error(t, checkUsage(strings.Fields(wrong)), wrong)
	}
	for _, page := range docs(t) {
		for _, line := range page.Lines() {
			for _, words := range line.Commands {
				if args, ok := asAllot(words); ok {
					assert.NoError(t, checkUsage(args), "%s: %s", page.Path, line.Text)
				}
			}
		}
	}
}

// Only commands that read and write files are run. A list of what is allowed,
// unlike marks in the docs, cannot let one reach a cloud or a server by oversight.
var (
	offline = regexp.MustCompile(`^(allot (sim|version|topo (show|check|convert|diff|formats))|cat|printf|ibnetdiscover|sacct|kubectl (get|.* -f -$))( |$)`)
	live    = regexp.MustCompile(`--provider|--slurm-nodes|[ >]/\w`)
)

func selfContained(line doctest.Line) bool {
	return !live.MatchString(line.Text) &&
		!slices.ContainsFunc(line.Commands, func(words []string) bool { return !offline.MatchString(strings.Join(words, " ")) })
}

// standIns are the shell functions that play the programs around allot, which
// TestMain puts on the PATH. Simulations are cut short, to keep the test quick.
const standIns = `set -e
allot() {
	case "$1 $2" in
	"sim "*) command allot "$@" --until 12h --warm-up 0 ;;
	"topo check" | "topo diff") command allot "$@" || [ $? = 1 ] ;;
	*) command allot "$@" ;;
	esac
}
sudo() { "$@"; }
ibnetdiscover() { cat plane1.txt; }
sacct() { cat history.txt; }
kubectl() { if [ "$1" = get ]; then cat nodes.json; else test -n "$(cat)"; fi; }
`

func TestDocsCommandsRun(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	ran := 0
	for _, page := range docs(t) {
		dir := t.TempDir() // A page's commands may use what its earlier ones wrote.
		require.NoError(t, os.CopyFS(dir, os.DirFS("../../internal/doctest/testdata")))
		capture := fabrictest.Capture(&fabrictest.FatTree{Hosts: 16, PerRack: 8, Rails: 2, Spines: 2}.Build().Fabric)
		for _, name := range []string{"fabric.txt", "plane1.txt", "plane2.txt"} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), capture, 0o644))
		}
		for _, block := range page.Blocks {
			if !block.IsShell() || block.Needs != "" {
				continue
			}
			for _, line := range doctest.Lines(strings.ReplaceAll(block.Text, "go run ./examples/allot", "allot")) {
				if !selfContained(line) {
					continue
				}
				sh := exec.CommandContext(ctx, "sh", "-c", standIns+line.Text)
				sh.Dir, sh.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GOCOVERDIR=" + dir}
				out, err := sh.CombinedOutput()
				assert.NoError(t, err, "%s: %s\n%s", block.Where, line.Text, out)
				t.Logf("%s: %s", block.Where, line.Text)
				ran++
			}
		}
	}
	assert.NotZero(t, ran)
}
