package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/allot-sched/allot/examples/kubernetes/internal/publish"
	"github.com/allot-sched/allot/topology/nvidiasmi"
	"github.com/allot-sched/allot/topology/nvml"
)

func reportCommand() *cobra.Command {
	var c connection
	var r publish.Reporter
	var gpus string
	var every time.Duration
	var once bool
	cmd := &cobra.Command{
		Use:   "report --node NAME",
		Short: "Annotate this node with its instance and NVLink domain, for the publisher",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case r.Node == "":
				return errors.New("give this node's name with --node")
			case every < time.Second:
				return errTooOften
			case gpus == "nvml":
				r.GPUs = nvml.Config{Name: r.Node}
			case gpus == "nvidia-smi":
				r.GPUs = nvidiasmi.Config{Name: r.Node}
			case gpus != "none":
				return fmt.Errorf("--gpus %q: expected nvml, nvidia-smi or none", gpus)
			}
			api, log, err := c.open()
			if err != nil {
				return err
			}
			for ctx := cmd.Context(); ctx.Err() == nil; {
				if err := r.Report(ctx, api); once {
					return err
				} else if err != nil {
					log.Error("the node's report may be stale", "error", err)
				}
				select {
				case <-ctx.Done():
				case <-time.After(every):
				}
			}
			return nil
		},
	}
	c.flags(cmd)
	f := cmd.Flags()
	f.StringVar(&r.Node, "node", "", "this node's `name` in Kubernetes")
	f.StringVar(&gpus, "gpus", "nvml", "how to ask the GPUs: nvml, nvidia-smi or none")
	f.StringVar((*string)(&r.Cloud.Cloud), "cloud", "", "ask this cloud's metadata service: aws, gcp, oci, nebius or nscale")
	f.StringVar(&r.Cloud.URL, "metadata-url", "", "the metadata service's `address`, if not the usual one")
	f.DurationVar(&every, "every", 5*time.Minute, "how often to look")
	f.BoolVar(&once, "once", false, "report once, and exit")
	return cmd
}
