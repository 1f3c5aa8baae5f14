package topocmd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
)

var jsonTarget = Target{
	Name: "json", Summary: "allot's own versioned JSON, which keeps everything",
	Write: func(w io.Writer, t *topology.Tree, _ topofile.Params) error { return writeJSON(w, t) },
}

func writeJSON[T any](w io.Writer, v T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// findTarget takes our name for a target, or Topograph's.
func findTarget(name string) (Target, error) {
	var names []string
	for _, t := range targets() {
		if t.Name == name || t.Engine == name && name != "" {
			return t, nil
		}
		names = append(names, t.Name)
	}
	return Target{}, fmt.Errorf("unknown target %q: expected one of %s", name, strings.Join(names, ", "))
}

func (t Target) render(tree *topology.Tree, p topofile.Params) ([]byte, error) {
	var b bytes.Buffer
	if err := t.Write(&b, tree, only(p, t.Params)); err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return b.Bytes(), nil
}

// replaceFile gives a file new content, unless it has it already. A reader sees
// the old content or the new, even after a crash. The file keeps its mode, and a
// symbolic link to it stays one.
func replaceFile(path string, content []byte) (changed bool, err error) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	mode := fs.FileMode(0o644)
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return false, err
	case !info.Mode().IsRegular(): // such as /dev/null
		return true, os.WriteFile(path, content, mode)
	default:
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
			return false, nil
		}
		mode = info.Mode().Perm()
	}

	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return false, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	_, err = f.Write(content)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return false, fmt.Errorf("write %s: %w", path, err)
	}
	return true, nil
}
