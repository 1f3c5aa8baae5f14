package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const guide = "../../guide/"

// world is the guide's cluster: two leaves of four nodes, with the whole chart.
type world struct {
	*cluster
	audit                 auditLog
	controller, publisher component
}

// TestKubernetes shares one cluster among its parts, and stops at the first that fails.
func TestKubernetes(t *testing.T) {
	c, audit := startAuditedCluster(t)
	c.startScheduler(t)
	c.startControllerManager(t)
	c.startKubelet(t)
	c.create(t, neighbours)
	c.create(t, c.run(t, c.binary, "topo", "convert", guide+"fabric.conf", "--to", "kwok", "--set", "gpus=8", "--set", "unlabelled=true"))
	c.installChart(t, everything, "--set=publisher.slinky.params.useDynamicNodes=true",
		"--set=publisher.sources={/etc/allot/topology/fabric}", "--set-file=publisher.files.fabric="+guide+"fabric.conf")
	w := world{c, audit, c.component(t, "controller"), c.component(t, "publisher")}

	for _, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"ChartWithoutOverrides", w.testRenderedChart},
		{"PublisherWritesOnlyWhatDiffers", w.testPublisher},
		{"ReporterAnnotatesItsOwnNode", w.testReporter},
		{"GangBindsWholeWithinOneLeaf", w.testGangs},
		{"NodesAndOtherPodsAreHonoured", w.testConstraints},
		{"EvictionWaitsForProtectionAndDisruptionBudgets", w.testEviction},
		{"KilledHalfwayThroughAGang", w.testKill},
		{"RBACIsEnough", w.testRBAC},
	} {
		require.True(t, t.Run(part.name, part.test))
	}
}

// testRenderedChart covers what the installed release overrides.
func (w world) testRenderedChart(t *testing.T) {
	rendered := w.run(t, "helm", "template", "other", chart, "--namespace=allot", everything)
	out, err := w.try(rendered, "kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-")
	require.NoError(t, err)
	assert.Contains(t, out, "daemonset.apps/other-reporter created")
	t.Log("\n" + out)
}

func (w world) testRBAC(t *testing.T) {
	for _, name := range []string{"controller", "publisher"} {
		requests := w.audit.of(t, name)
		require.NotEmpty(t, requests)
		for _, r := range requests {
			assert.NotEqual(t, http.StatusForbidden, r.ResponseStatus.Code, "%s: %s %s", name, r.Verb, r.RequestURI)
		}
		t.Logf("the %s made %d requests", name, len(requests))
	}
	out, _ := w.try("", "kubectl", "auth", "can-i", "delete", "pods", "--as=system:serviceaccount:allot:allot-controller")
	assert.Equal(t, "no", out)
}

func (w world) label(t testing.TB, node, key string) string {
	n, err := w.Core.Nodes().Get(t.Context(), node, metav1.GetOptions{})
	require.NoError(t, err)
	return n.Labels[key]
}

// neighbours is what NFD and Slinky would have installed, with schemas that take anything.
const neighbours = `---
{apiVersion: v1, kind: Namespace, metadata: {name: node-feature-discovery}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: slurm}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodefeatures.nfd.k8s-sigs.io}
spec:
  group: nfd.k8s-sigs.io
  scope: Namespaced
  names: {kind: NodeFeature, plural: nodefeatures}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodefeaturegroups.nfd.k8s-sigs.io}
spec:
  group: nfd.k8s-sigs.io
  scope: Namespaced
  names: {kind: NodeFeatureGroup, plural: nodefeaturegroups}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`
