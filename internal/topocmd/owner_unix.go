//go:build unix

package topocmd

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives f as much of another file's ownership as this user may.
func copyOwner(f *os.File, from fs.FileInfo) {
	if owner, ok := from.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(-1, int(owner.Gid))
		_ = f.Chown(int(owner.Uid), -1)
	}
}
