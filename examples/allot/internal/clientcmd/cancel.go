package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/allot/internal/render"
)

func cancelCommand() *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:   "cancel [JOB...]",
		Short: "End jobs",
		Long: `End jobs, named or chosen by flags. An array's id stands for all its tasks.

A running job gets SIGTERM, and SIGKILL after its grace. Flags choose among your
own jobs, unless --user or --everyone says otherwise.`,
		Example:           "  allot cancel 17 18_3\n  allot cancel --mine --state waiting",
		ValidArgsFunction: complete(activeJobs),
	}
	s.addFlags(cmd)
	everyone := cmd.Flags().Bool("everyone", false, "choose among all users' jobs")
	cmd.MarkFlagsMutuallyExclusive("everyone", "mine", "user")
	cmd.RunE = withServer(func(ctx context.Context, c *call, ids []string) error {
		if s.isEmpty() == (len(ids) == 0) {
			return errors.New("either name jobs, or choose them with flags such as --mine")
		}
		// An unset variable in a script must not widen the choice.
		for _, name := range []string{"user", "group", "pool", "node", "state"} {
			if flag := cmd.Flag(name); flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		named := len(ids) > 0
		if !named {
			s.mine = s.User == "" && !*everyone
			filter, err := s.filter(ctx, c)
			if err != nil {
				return err
			}
			jobs, err := c.listJobs(ctx, filter, nil, 0)
			if err != nil {
				return err
			}
			// Waiting jobs go first, or they would start in the room that is made.
			var running []string
			for _, job := range jobs {
				if job.Started.IsZero() {
					ids = append(ids, job.ID)
				} else {
					running = append(running, job.ID)
				}
			}
			ids = append(ids, running...)
		}
		total := 0
		err := c.forEach(ids, func(id string) error {
			done, err := c.Cancel(ctx, id)
			if total += done.Jobs; err == nil && done.Jobs == 0 && named {
				c.note("job %s has ended already", id)
			}
			return err
		})
		if total > 0 || !named {
			c.note("cancelled %s", render.Count(total, "job"))
		}
		return err
	})
	return cmd
}

func requeueCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "requeue JOB...",
		Short: "Stop resumable jobs as an eviction would, and queue them again",
		Long: `Stop resumable jobs as an eviction would, and queue them again.

Use it to test that a job resumes, or to bring a parked session back to its GPUs.`,
		Args:              Need("a job", 1, -1),
		ValidArgsFunction: complete(activeJobs),
		RunE: withServer(func(ctx context.Context, c *call, ids []string) error {
			return c.forEach(ids, func(id string) error { return c.Requeue(ctx, id) })
		}),
	}
}
