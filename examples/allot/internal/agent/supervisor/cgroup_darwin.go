package supervisor

import (
	"errors"
	"os"
	"syscall"
)

func startInCgroup(*syscall.SysProcAttr, *os.File) {}

// PrepareCgroup always fails here.
func PrepareCgroup(string) (string, error) { return "", errors.New("only Linux has cgroups") }
