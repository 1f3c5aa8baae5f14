package clientcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/render"
)

func auditCommand() *cobra.Command {
	var (
		last   uint
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "audit", Short: "List changes to budgets, nodes, pools and tokens, newest first", Args: cobra.NoArgs,
		RunE: withServer(func(ctx context.Context, c *call, _ []string) error {
			entries := []api.AuditEntry{}
			for entry, err := range c.Audit(ctx) {
				if err != nil {
					return err
				}
				if entries = append(entries, entry); uint(len(entries)) == last {
					break
				}
			}
			if asJSON {
				return render.JSON(c.out, entries)
			}
			table := render.NewTable("TIME", "ACTOR", "ACTION", "OBJECT", "DETAIL")
			for _, e := range entries {
				table.Add(render.Moment(e.Time), e.Actor, e.Action, e.Object, e.Detail)
			}
			return table.Write(c.out)
		}),
	}
	cmd.Flags().UintVar(&last, "last", 100, "only the newest `N`; 0 is all")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reload", Short: "Have the server read its configuration, budgets and topology again", Args: cobra.NoArgs,
		RunE: withServer(func(ctx context.Context, c *call, _ []string) error { return c.Reload(ctx) }),
	}
}
