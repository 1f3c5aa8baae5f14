package clientcmd

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/jobspec"
	"github.com/allot-sched/allot/examples/allot/internal/render"
)

func submitCommand() *cobra.Command {
	var (
		options api.SubmitOptions
		wait    bool
	)
	cmd := &cobra.Command{
		Use:   "submit [flags] {-- COMMAND [ARG...] | FILE.yaml}",
		Short: "Queue a job, and print its id",
		Long: `Queue a job, and print its id.

The job runs as you, in this directory, with your PATH and your Python or conda
environment. Other variables go along only by --env or --export-all.

Each run is safe from eviction for its --min-runtime. After that it goes on until
a group that is owed time needs the room. It then gets SIGTERM, and is queued
again if it is --resumable.`,
		Example: `  allot submit --gpus 2 --wait -- sh -c 'echo $CUDA_VISIBLE_DEVICES'
  allot submit --nodes 4 --gpus 8 --tier tier-0 --min-runtime 4h --resumable -- torchrun train.py
  allot submit --array 0-99 --gpus 1 --min-runtime 0 --resumable -- ./sweep.sh
  allot submit train.yaml --nodes 8`,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	flags := jobspec.AddFlags(cmd.Flags(), jobspec.Job)
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.BoolVarP(&wait, "wait", "w", false, "show the job's output on stderr, and exit with its code")
	f.BoolVar(&options.DryRun, "dry-run", false, "have the server check the job, and print it as JSON instead of queueing it")
	f.StringVar(&options.Key, "key", "", "submit at most once a day under this `KEY`; a repeat prints the first id")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := readSpec(cmd, flags, args)
		if f.Changed("help") { // After a file's name, where cobra has not seen it.
			return cmd.Help()
		} else if err != nil {
			return presentable(cmd.Context(), err)
		}
		return withServer(func(ctx context.Context, c *call, _ []string) error {
			done, err := c.Submit(ctx, spec, options)
			if err != nil {
				return err
			}
			if why := doubt(spec.Command[0], spec.Dir); why != "" {
				c.note("warning: %s", why)
			}
			if options.DryRun {
				c.note("%s would be accepted", render.Count(done.Jobs, "job"))
				return render.JSON(c.out, spec)
			}
			if err := c.print("%s", done.ID); err != nil || !wait {
				return err
			}
			err = c.watch(ctx, []string{done.ID}, c.err)
			if ctx.Err() != nil {
				return exitError{interrupted, fmt.Sprintf(`job %s goes on; "allot cancel %[1]s" stops it`, done.ID)}
			}
			return err
		})(cmd, nil)
	}
	return cmd
}

// readSpec takes a first argument that names a YAML file as --file. Flags stop at
// a command, whose own they might be, but go on after such a file.
func readSpec(cmd *cobra.Command, flags *jobspec.Flags, args []string) (api.JobSpec, error) {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 && flags.File == "" {
		if ext := strings.ToLower(filepath.Ext(args[0])); ext == ".yaml" || ext == ".yml" {
			flags.File = args[0]
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return api.JobSpec{}, err
			}
			if len(args) > 1 {
				args = cmd.Flags().Args()
			} else {
				args = nil
			}
		}
	}
	return flags.Spec(args, cmd.InOrStdin())
}
