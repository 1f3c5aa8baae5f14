package controller

import (
	"encoding/json"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

var writeStored = flag.String("write-stored", "", "write what this release leaves in a cluster to this file")

// stored is what a leader leaves in a cluster.
type stored struct {
	Now        time.Time
	ConfigMaps map[string]*corev1.ConfigMap
	Pods       []*corev1.Pod
}

// The books have a finished run of b and a live one of a. After the save, the admission
// of a second gang of a was cut short.
func TestWriteStoredForms(t *testing.T) {
	if *writeStored == "" {
		t.Skip("run with -write-stored testdata/vN.json when a format changes")
	}
	f, s := newFake(t), &shelf{maps: map[string]*corev1.ConfigMap{}, writes: -1}
	f.create("done", "b", 4, 4)
	f.pass(time.Hour)
	f.remove(f.pods("done")...)
	f.create("saved", "a", 2, 2)
	f.pass(time.Minute)
	require.NoError(t, books{s, "allot-books", 400}.save(t.Context(), f.save()))
	f.admissions = 1
	f.create("cut", "a", 2, 2)
	f.pass(moment)
	text, err := json.MarshalIndent(stored{epoch.Add(f.now), s.maps, append(f.pods("saved"), f.pods("cut")...)}, "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(*writeStored, append(text, '\n'), 0o644))
}

func TestVersion1BooksAndPlansAreStillRead(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	var old stored
	require.NoError(t, json.Unmarshal(text, &old))
	require.Greater(t, len(old.ConfigMaps), 1)
	engine, err := books{&shelf{maps: old.ConfigMaps}, "allot-books", partSize}.load(t.Context())
	require.NoError(t, err)

	f := newFake(t)
	f.now = old.Now.Sub(epoch)
	for _, pod := range old.Pods {
		f.put(pod)
	}
	f.lead(engine)
	f.pass(moment)
	assert.Equal(t, "n0 n1", f.where("saved"))
	assert.Equal(t, "n2 n3", f.where("cut"))
	assert.EqualValues(t, 32, f.status("a").RunningGPUs)
	assert.InDelta(t, 32./6, f.status("a").UsageGPUHours, 0.01, "ten minutes of protection")
	assert.InDelta(t, 32, f.status("b").UsageGPUHours, 0.01)
	cut, _ := engine.Job("ns/cut")
	assert.Equal(t, old.Now.Add(10*time.Minute-moment), epoch.Add(cut.ProtectedUntil))
	assert.True(t, cut.Resumable)
}
