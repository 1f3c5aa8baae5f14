// Command allot-kube schedules gangs of pods by time budgets, and publishes a
// cluster's topology. docs/kubernetes.md is its manual.
package main

import (
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/allot-sched/allot/examples/kubernetes/internal/client"
	"github.com/allot-sched/allot/internal/cmdmain"
	"github.com/allot-sched/allot/internal/topocmd"
)

func main() {
	root := &cobra.Command{Use: "allot-kube", Short: "Run allot on Kubernetes"}
	root.AddCommand(controllerCommand(), publishCommand(), reportCommand(), topocmd.Command())
	os.Exit(cmdmain.Run(root))
}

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
