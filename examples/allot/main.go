// Command allot is the reference scheduler: simulator, topology tools,
// server, agent and client in one binary.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/allot/internal/aboutcmd"
	"github.com/allot-sched/allot/examples/allot/internal/agent/supervisor"
	"github.com/allot-sched/allot/examples/allot/internal/agentcmd"
	"github.com/allot-sched/allot/examples/allot/internal/clientcmd"
	"github.com/allot-sched/allot/examples/allot/internal/dashboard"
	"github.com/allot-sched/allot/examples/allot/internal/servercmd"
	"github.com/allot-sched/allot/examples/allot/internal/simcmd"
	"github.com/allot-sched/allot/internal/topocmd"
)

func main() {
	supervisor.Main()
	os.Exit(run())
}

// exitCoder is an error that chooses the process's exit status.
type exitCoder interface {
	error
	ExitStatus() int
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	err := rootCommand().ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintln(os.Stderr, "allot:", err)
	}
	if coded, ok := errors.AsType[exitCoder](err); ok {
		return coded.ExitStatus()
	}
	return 1
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "allot",
		Short:         "Schedule a GPU cluster by time budgets and topology",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	clientcmd.AddTo(root)
	aboutcmd.AddTo(root)
	root.AddCommand(simcmd.New())
	root.AddCommand(agentcmd.Agent(), agentcmd.Self())
	root.AddCommand(topocmd.Command())
	root.AddCommand(servercmd.Commands(dashboard.Handler())...)
	return root
}
