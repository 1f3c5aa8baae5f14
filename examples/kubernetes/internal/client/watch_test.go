package client

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestMirroredPodsKeepOnlyWhatPlacesThem(t *testing.T) {
	var pod, want corev1.Pod
	require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {annotations: {a: b, kubectl.kubernetes.io/last-applied-configuration: x}},
 spec: {volumes: [{name: v}], initContainers: [{name: i, restartPolicy: Always, args: [x]}],
  containers: [{name: c, env: [{name: TOKEN, value: x}], command: [x], ports: [{hostPort: 80}], resources: {requests: {cpu: 1}}}]}}`), &pod))
	require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {annotations: {a: b}},
 spec: {initContainers: [{name: i, restartPolicy: Always}], containers: [{name: c, ports: [{hostPort: 80}], resources: {requests: {cpu: 1}}}]}}`), &want))
	got, err := slim(&pod)
	require.NoError(t, err)
	assert.Equal(t, &want, got)
}
