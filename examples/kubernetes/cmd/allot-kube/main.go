// Command allot-kube schedules gangs of pods by time budgets, and publishes a
// cluster's topology. docs/kubernetes.md is its manual.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/internal/cmdmain"
	"github.com/allot-sched/allot/internal/topocmd"
)

func main() { os.Exit(cmdmain.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "allot-kube", Short: "Run allot on Kubernetes"}
	root.AddCommand(controllerCommand(), publishCommand(), reportCommand(), topocmd.Command())
	return root
}
