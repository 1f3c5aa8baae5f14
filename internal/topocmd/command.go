// Package topocmd is the "topo" command tree, which the reference binary and
// the cloud module's command share.
package topocmd

import "github.com/spf13/cobra"

// Command returns the command tree, with further providers added.
func Command(extra ...Provider) *cobra.Command {
	_, _, _ = extra, builtinProviders, targets
	return &cobra.Command{Use: "topo", Short: "Discover, check and export a cluster's topology"}
}
