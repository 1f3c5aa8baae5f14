//go:build !unix

package topocmd

import (
	"io/fs"
	"os"
)

func copyOwner(*os.File, fs.FileInfo) {}
