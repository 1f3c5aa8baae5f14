package dashboard_test

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/examples/allot/internal/dashboard"
)

func request(method, path, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
	r.Header.Set("If-None-Match", etag)
	dashboard.Handler().ServeHTTP(w, r)
	return w
}

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	require.NoError(t, fs.WalkDir(os.DirFS("static"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		w := request(http.MethodGet, "/"+name, "")
		assert.Equal(t, http.StatusOK, w.Code, name)
		assert.NotEmpty(t, w.Header().Get("Content-Type"), name)
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", name)
		assert.NotContains(t, w.Header().Get("Content-Security-Policy"), "unsafe", name)
		assert.Equal(t, http.StatusNotModified, request(http.MethodGet, "/"+name, w.Header().Get("ETag")).Code, name)
		return nil
	}))
}

func TestNothingElseIsServed(t *testing.T) {
	assert.Contains(t, request(http.MethodGet, "/", "").Body.String(), "<title>allot</title>")
	assert.Equal(t, http.StatusNotFound, request(http.MethodGet, "/pages/", "").Code)
	assert.Equal(t, http.StatusNotFound, request(http.MethodGet, "/../dashboard.go", "").Code)
	assert.Equal(t, http.StatusMethodNotAllowed, request(http.MethodPost, "/", "").Code)
}
