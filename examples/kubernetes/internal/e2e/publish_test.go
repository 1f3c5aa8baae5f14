package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/keys"
	"github.com/allot-sched/allot/topology/kube"
)

const leafKey = kube.TierPrefix + "0"

func (w world) testPublisher(t *testing.T) {
	for i, node := range []string{"gpu01", "gpu08"} {
		pod := plainPod("slurmd-"+node, 0)
		pod.Namespace, pod.Labels = "slurm", map[string]string{"app.kubernetes.io/name": "slurmd"}
		pod.Spec.NodeName, pod.Spec.Hostname = node, fmt.Sprint("worker-", i)
		w.createPods(t, pod)
	}
	w.awaitPods(t, 2, "slurmd", running)
	w.kubectl(t, "label node gpu01 team=theirs "+kube.TierPrefix+"5=stale")

	writes := func() []request { return w.audit.of(t, "publisher", "create", "update", "patch", "delete") }
	// Each round lists the NodeFeatureGroups last.
	rounds := func(more int) {
		count := func() (n int) {
			for _, r := range w.audit.of(t, "publisher", "list") {
				n += strings.Count(r.RequestURI, "/nodefeaturegroups")
			}
			return n
		}
		target := count() + more
		await(t, "the publisher's rounds", func() bool { return count() >= target })
	}
	slurm := func() string {
		return w.kubectl(t, `-n slurm get configmap slurm-topology -o jsonpath={.data.topology\.conf}`)
	}
	groups := func() string { return w.kubectl(t, "-n node-feature-discovery get nodefeaturegroups -o name") }

	publisher := w.publisher.start(t, "--every=1s")
	rounds(2)
	assert.Equal(t, "leaf1", w.label(t, "gpu01", leafKey))
	assert.Equal(t, "leaf2", w.label(t, "gpu08", leafKey))
	assert.Equal(t, "theirs", w.label(t, "gpu01", "team"))
	assert.Empty(t, w.label(t, "gpu01", kube.TierPrefix+"5"))
	assert.Contains(t, slurm(), "SwitchName=leaf2 Nodes=worker-1")
	assert.Equal(t, "default:spine:leaf2", w.kubectl(t, `get node gpu08 -o jsonpath={.metadata.annotations.topology\.slinky\.slurm\.net/spec}`))

	before := len(writes())
	publisher.signal(syscall.SIGTERM)
	publisher = w.publisher.start(t, "--every=1s")
	rounds(3)
	require.Len(t, writes(), before, "an unchanged fabric was written again")
	t.Logf("%d writes at first, and none in three rounds of a new publisher", before)

	file, original := w.path("etc/allot/topology/fabric"), readFile(t, guide+"fabric.conf")
	writeFile(t, file, "SwitchName=leaf1 Nodes=gpu[01-02]\n")
	publisher.awaitOutput(t, "came back with 2 of 8 nodes")
	require.Len(t, writes(), before, "a fabric that lost most nodes was published")

	writeFile(t, file, strings.NewReplacer("[05-08]", "[05-07]\nSwitchName=leaf3 Nodes=gpu08", "[1-2]", "[1-3]").Replace(original))
	await(t, "a new label", func() bool { return w.label(t, "gpu08", leafKey) == "leaf3" })
	rounds(2)
	assert.Contains(t, slurm(), "SwitchName=leaf3 Nodes=worker-1")
	assert.Contains(t, groups(), "leaf3")
	for _, r := range writes()[before:] {
		t.Log("after one node moved:", r.Verb, r.RequestURI)
	}
	assert.Len(t, writes(), before+4, "the node, its NodeFeature, the new group and the ConfigMap")

	writeFile(t, file, original)
	await(t, "the old label", func() bool { return w.label(t, "gpu08", leafKey) == "leaf2" })
	rounds(2)
	assert.NotContains(t, groups(), "leaf3")
}

func (w world) testReporter(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprint(out, map[string]string{"id": "4711", "zone": "projects/1/zones/west-a"}[path.Base(r.URL.Path)])
	}))
	defer service.Close()
	token := w.kubectl(t, "-n allot create token allot-reporter --bound-object-kind=Node --bound-object-name=gpu02")
	report := func(node string) error {
		_, err := w.try("", w.binary, "report", "--once", "--gpus=none", "--cloud=gcp", "--metadata-url="+service.URL,
			"--node="+node, "--kubeconfig="+w.writeKubeconfig(t, "reporter", token))
		return err
	}
	require.NoError(t, report("gpu02"))
	require.NoError(t, report("gpu02"))
	assert.Len(t, w.audit.of(t, "reporter", "patch"), 1)
	node, err := w.Core.Nodes().Get(t.Context(), "gpu02", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "4711", node.Annotations[keys.Instance])
	assert.Equal(t, "west-a", node.Annotations[keys.Region])
	assert.ErrorContains(t, report("gpu03"), "only the node that it runs on")
}
