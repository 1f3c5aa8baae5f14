// Package aboutcmd holds the commands with which the binary describes itself.
package aboutcmd

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/allot/internal/render"
)

// release is set by the linker in packaged builds.
var release string

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitzero"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// CGO says whether GPUs can be found through NVML as well as nvidia-smi.
	CGO bool `json:"cgo"`
}

func thisBuild() build {
	b := build{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	b.Version = cmp.Or(release, info.Main.Version, "(devel)")
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "CGO_ENABLED":
			b.CGO = setting.Value == "1"
		}
	}
	return b
}

func (b build) String() string {
	text := fmt.Sprintf("allot %s (%s, %s", b.Version, b.Go, b.Platform)
	if b.CGO {
		text += ", cgo"
	}
	if b.Commit != "" {
		text += fmt.Sprintf(", commit %.12s", b.Commit)
	}
	return text + ")"
}

// AddTo gives root "version", --version, and the hidden "man".
func AddTo(root *cobra.Command) {
	b := thisBuild()
	root.Version = b.String()
	root.SetVersionTemplate("{{.Version}}\n")
	var asJSON bool
	version := &cobra.Command{
		Use: "version", Short: "Say which build this is", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return render.JSON(cmd.OutOrStdout(), b)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), b)
			return err
		},
	}
	version.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	root.AddCommand(version, &cobra.Command{
		Use: "man DIR", Short: "Write a manual page for each command", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return writePages(root, args[0], b.Version) },
	})
}
