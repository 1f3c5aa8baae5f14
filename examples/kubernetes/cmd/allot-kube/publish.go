package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/kubernetes/internal/publish"
)

var errTooOften = errors.New("--every must be a second or more")

func publishCommand() *cobra.Command {
	var c connection
	var config publish.Config
	cmd := &cobra.Command{
		Use:   "publish [flags] [-- SOURCES]",
		Short: "Keep node labels, NFD objects and Slinky's ConfigMap in line with the fabric",
		Long: `Keep node labels, NFD objects and Slinky's ConfigMap in line with the fabric.

SOURCES are the files, providers and parameters that "topo convert" takes. What
they leave open comes from --topology-preset, and then from the nodes' reports.`,
		Example: `  allot-kube publish -- --provider infiniband
  allot-kube publish --nfd-namespace node-feature-discovery -- /etc/allot/ibnetdiscover.txt
  allot-kube publish --topo-program allot-topo -- --provider aws`,
		RunE: func(cmd *cobra.Command, sources []string) (err error) {
			if config.Every < time.Second {
				return errTooOften
			}
			if !(config.MaxLoss > 0 && config.MaxLoss <= 1) {
				return fmt.Errorf("--max-loss %g is not above 0 and at most 1", config.MaxLoss)
			}
			if err := checkNodeFlags(config.NodeSelector, config.Preset, config.Labels); err != nil {
				return err
			}
			api, log, err := c.open()
			if err != nil {
				return err
			}
			config.Sources, config.Log = sources, log
			return publish.Run(cmd.Context(), api, config)
		},
	}
	c.flags(cmd)
	f := cmd.Flags()
	f.StringVar(&config.NodeSelector, "node-selector", "", "a label `selector` for the nodes to publish (default: all)")
	f.DurationVar(&config.Every, "every", 5*time.Minute, "how often the sources are asked, besides when nodes come or go")
	f.StringVar(&config.Program, "topo-program", "", "ask the sources through this `program`, such as allot-topo for the clouds' APIs")
	f.StringVar(&config.Preset, "topology-preset", "", "also read the node labels of this `platform`")
	f.Float64Var(&config.MaxLoss, "max-loss", 0.5, "the largest `fraction` of the nodes that an answer may lose and still be published")
	f.BoolVar(&config.AllowIncomplete, "allow-incomplete", false, "publish an answer that is cut short")
	f.BoolVar(&config.NoLabels, "no-labels", false, "write no node labels")
	f.StringSliceVar(&config.Labels.Keys.Tiers, "tier-labels", nil, "your own label `keys` for the tiers, from the leaf outward")
	f.StringVar(&config.Labels.Keys.Accelerator, "accelerator-label", "", "your own label `key` for the NVLink domain")
	f.StringVar(&config.Labels.AcceleratorSource, "accelerator-source-label", "", "a node that has this label `key` gets none for its NVLink domain")
	f.StringVar(&config.NFDNamespace, "nfd-namespace", "", "keep NodeFeature and NodeFeatureGroup objects in this `namespace`")
	f.StringVar(&config.Slinky.PodSelector, "slinky-pods", "", "keep Slurm's topology for the slurmd pods that match this `selector`")
	f.StringVar(&config.Slinky.Namespace, "slinky-namespace", "slurm", "where those pods and the ConfigMap are")
	f.StringArrayVar(&config.Slinky.Params, "slinky-set", nil, "a `key=value` parameter of the slinky target (see \"topo formats\")")
	return cmd
}
