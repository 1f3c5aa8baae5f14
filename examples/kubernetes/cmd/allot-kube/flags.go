package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/allot-sched/allot/examples/kubernetes/internal/client"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/kube"
)

// connection is the flags of every command that talks to a cluster.
type connection struct {
	kubeconfig, level string
	qps               int
	namespace         string // The kubeconfig's, or the pod's own.
}

func (c *connection) flags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as kubectl, or the pod's service account)")
	f.IntVar(&c.qps, "qps", 200, "the most requests a second to the API server; -1 is no limit")
	f.StringVar(&c.level, "log-level", "info", "debug, info, warn or error")
}

func (c *connection) open() (*client.Client, hclog.Logger, error) {
	level := hclog.LevelFromString(c.level)
	if level == hclog.NoLevel {
		return nil, nil, fmt.Errorf("--log-level %q: expected debug, info, warn or error", c.level)
	}
	if c.qps == 0 || c.qps < -1 {
		return nil, nil, fmt.Errorf("--qps %d: expected 1 or more, or -1 for no limit", c.qps)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if err == nil {
		c.namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("find the cluster: %w", err)
	}
	config.QPS, config.Burst = float32(c.qps), 2*c.qps
	api, err := client.New(config)
	return api, hclog.New(&hclog.LoggerOptions{Level: level}), err
}

// checkNodeFlags refuses at the start what would otherwise fail only in the log, or
// only once a replica leads.
func checkNodeFlags(selector, preset string, keys kube.LabelOptions) error {
	if _, err := labels.Parse(selector); err != nil {
		return fmt.Errorf("--node-selector: %w", err)
	}
	if preset != "" && !slices.Contains(kube.Presets(), preset) {
		return fmt.Errorf("--topology-preset %q: expected one of %s", preset, strings.Join(kube.Presets(), ", "))
	}
	_, err := kube.Labels(new(topology.Tree), keys)
	return err
}
