package supervisor

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func startInCgroup(attr *syscall.SysProcAttr, dir *os.File) {
	attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
}

func isCgroup(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// PrepareCgroup returns a cgroup under which workers can have their own. Given a
// directory, it creates that and turns on CPU and memory limits where it can.
// Given none, it tries this process's own cgroup, and leaves its settings alone.
func PrepareCgroup(dir string) (string, error) {
	if dir == "" {
		own, err := ownCgroup()
		if err != nil {
			return "", err
		}
		return own, probeCgroup(own)
	}
	dir = filepath.Clean(dir)
	if !filepath.IsAbs(dir) || !isCgroup(filepath.Dir(dir)) {
		return "", fmt.Errorf("cgroup %s: want a directory inside a cgroup2 file system", dir)
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	cgroup(dir).set("cgroup.subtree_control", "+cpu")
	cgroup(dir).set("cgroup.subtree_control", "+memory")
	return dir, probeCgroup(dir)
}

func ownCgroup() (string, error) {
	groups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(groups)) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok {
			for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
				if dir := filepath.Join(mount, path); isCgroup(dir) {
					return dir, nil
				}
			}
		}
	}
	return "", errors.New("no cgroup2 file system is mounted")
}

// probeCgroup starts a program that does not exist in a new child of parent. If
// its absence is all that goes wrong, real ones will start there.
func probeCgroup(parent string) error {
	probe := cgroup(filepath.Join(parent, "allot-probe-"+rand.Text()))
	dir, err := probe.create(0, 0)
	if err != nil {
		return err
	}
	defer probe.remove()
	defer dir.Close()
	var attr syscall.SysProcAttr
	startInCgroup(&attr, dir)
	if _, err := syscall.ForkExec(filepath.Join(string(probe), "absent"), nil, &syscall.ProcAttr{Sys: &attr}); !errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("start a process under cgroup %s: %w", parent, err)
	}
	return nil
}
