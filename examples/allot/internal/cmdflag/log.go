package cmdflag

import (
	"fmt"
	"io"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
)

// Log is the flags of a command that keeps a log.
type Log struct {
	level  string
	asJSON bool
}

// AddFlags defines --log-level, with this default, and --log-json.
func (l *Log) AddFlags(f *pflag.FlagSet, level string) {
	f.StringVar(&l.level, "log-level", level, "log from this `LEVEL` up: debug, info, warn or error")
	f.BoolVar(&l.asJSON, "log-json", false, "log as JSON")
}

// New returns the logger that the flags describe.
func (l *Log) New(name string, out io.Writer) (hclog.Logger, error) {
	level := hclog.LevelFromString(l.level)
	if level == hclog.NoLevel {
		return nil, fmt.Errorf("--log-level %q: want debug, info, warn or error", l.level)
	}
	return hclog.New(&hclog.LoggerOptions{Name: name, Level: level, Output: out, JSONFormat: l.asJSON}), nil
}
