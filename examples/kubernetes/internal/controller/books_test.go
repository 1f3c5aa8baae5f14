package controller

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type shelf struct {
	maps   map[string]*corev1.ConfigMap
	writes int // How many more succeed; negative for all.
}

func (s *shelf) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	if s.maps[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
	}
	return s.maps[name].DeepCopy(), nil
}

func (s *shelf) Create(_ context.Context, m *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	if s.writes == 0 {
		return nil, errors.New("no answer")
	}
	s.writes--
	s.maps[m.Name] = m
	return m, nil
}

func (s *shelf) Update(ctx context.Context, m *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	if _, err := s.Get(ctx, m.Name, metav1.GetOptions{}); err != nil {
		return nil, err
	}
	return s.Create(ctx, m, metav1.CreateOptions{})
}

func TestBooksSurviveACutSave(t *testing.T) {
	f, s := newFake(t), &shelf{maps: map[string]*corev1.ConfigMap{}, writes: -1}
	b := books{s, "books", 100}
	engine, err := b.load(t.Context())
	require.NoError(t, err)
	require.Nil(t, engine)

	require.NoError(t, b.save(t.Context(), f.save()))
	require.Greater(t, len(s.maps), 2)
	first := f.now
	f.create("g", "a", 1, 1)
	f.pass(time.Minute)
	for writes := 0; ; writes++ {
		s.writes = writes
		failed := b.save(t.Context(), f.save())
		engine, err := b.load(t.Context())
		require.NoError(t, err)
		if failed == nil {
			assert.Equal(t, f.now, engine.Now())
			break
		}
		assert.Equal(t, first, engine.Now())
	}

	s.maps["books"].BinaryData[partKey][50]++
	_, err = b.load(t.Context())
	assert.Error(t, err)
	s.maps["books"].Data["parts"] = "many"
	_, err = b.load(t.Context())
	assert.ErrorContains(t, err, `parts is "many"`)
	assert.ErrorContains(t, books{s, "books", 1}.save(t.Context(), f.save()), "32 ConfigMaps")
	s.maps["books"].Data["version"] = "2"
	_, err = b.load(t.Context())
	assert.ErrorContains(t, err, `version "2"`)
}
