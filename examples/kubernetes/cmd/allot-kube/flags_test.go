package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadFlagsAreRefusedAtTheStart(t *testing.T) {
	dir := t.TempDir()
	budgets := filepath.Join(dir, "budgets.yaml")
	require.NoError(t, os.WriteFile(budgets, []byte("groups: {a: {share: 1}}\npolicy: {window: 7d}\n"), 0o600))
	for args, want := range map[string]string{
		"controller --tier-labels=rack,a/b/c":   `"a/b/c" is not a valid label key`,
		"controller --node-selector=a=b=c":      "--node-selector",
		"controller --topology-preset=gce":      "expected one of aws",
		"controller --policy=" + budgets:        "make a Budget object of each",
		"controller --qps=0":                    "--qps 0",
		"publish --tier-labels=rack,rack":       "given twice",
		"publish --max-loss=50":                 "--max-loss 50",
		"publish --topology-preset=gke --qps=9": "find the cluster",
	} {
		root := rootCommand()
		root.SilenceUsage, root.SilenceErrors = true, true
		root.SetArgs(append(strings.Fields(args), "--kubeconfig="+filepath.Join(dir, "absent")))
		assert.ErrorContains(t, root.Execute(), want, args)
	}
}
