//go:build !linux || !cgo

package nvml

import "fmt"

func load(string) (driver, error) {
	return nil, fmt.Errorf("%w: this program was not built for Linux with cgo; use nvidia-smi instead", ErrUnavailable)
}
