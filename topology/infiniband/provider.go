package infiniband

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/allot-sched/allot/topology"
)

// Config says how to run ibnetdiscover, which usually needs root, and is a
// [topology.Provider]. The zero value scans each subnet on which this machine
// has an active port, once.
type Config struct {
	// Command is the program and its first arguments: {"ibnetdiscover"} by
	// default, or {"sudo", "ibnetdiscover"}, say.
	Command []string

	// Ports lists the ports to scan from, as "mlx5_0:1". By default they are the
	// active ones in sysfs; if it shows none, ibnetdiscover chooses.
	Ports []string

	// Via lists hosts to scan from, for a machine that is not on every fabric.
	// Command is run for each one that no earlier scan has seen, with "{host}"
	// replaced, as in {"ssh", "{host}", "sudo", "ibnetdiscover"}.
	Via []string

	Names  NameMap
	Derive topology.DeriveOptions
	Sysfs  string // Where sysfs is mounted; /sys by default.
}

// Discover implements [topology.Provider].
func (c Config) Discover(ctx context.Context) (*topology.Tree, error) {
	f, err := c.Fabric(ctx)
	if err != nil {
		return nil, err
	}
	return f.Tree(c.Derive)
}

// Fabric returns the cables of all the subnets. If any scan fails, it does.
func (c Config) Fabric(ctx context.Context) (*topology.Fabric, error) {
	ports, err := c.ports()
	if err != nil {
		return nil, err
	}
	command, hosts := c.Command, c.Via
	if len(command) == 0 {
		command = []string{"ibnetdiscover"}
	}
	if remote := strings.Contains(strings.Join(command, " "), "{host}"); remote != (len(hosts) > 0) {
		return nil, errors.New("hosts to scan from and a command with {host} go together")
	} else if !remote {
		hosts = []string{""}
	}

	all := &topology.Fabric{}
	for _, host := range hosts {
		if hasHost(all, host) {
			continue
		}
		for _, port := range ports {
			if port.seenIn(all) {
				continue
			}
			args := slices.Concat(command, port.args())
			for i := range args {
				args[i] = strings.ReplaceAll(args[i], "{host}", host)
			}
			f, err := c.scan(ctx, args)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", strings.Join(args, " "), err)
			}
			all.Add(f)
		}
	}
	return all, nil
}

func (c Config) scan(ctx context.Context, args []string) (*topology.Fabric, error) {
	stdout, stderr := &limitedBuffer{limit: maxSize}, &limitedBuffer{limit: 300, lossy: true}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, time.Second
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(stdout.data) == maxSize:
		return nil, fmt.Errorf("its output is larger than the limit of %d MiB", maxSize>>20)
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("%w (ibnetdiscover comes with infiniband-diags)", err)
	case err != nil:
		return nil, fmt.Errorf("%w: %q", err, bytes.TrimSpace(stderr.data))
	}
	return Parse(stdout.data, c.Names)
}

// limitedBuffer keeps the first bytes written to it.
type limitedBuffer struct {
	data  []byte
	limit int
	lossy bool // whether the rest is dropped, or refused
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	n := min(len(p), b.limit-len(b.data))
	if b.data = append(b.data, p[:n]...); n < len(p) && !b.lossy {
		return n, io.ErrShortWrite
	}
	return len(p), nil
}

func hasHost(f *topology.Fabric, host string) bool {
	short, _, _ := strings.Cut(host, ".")
	return host != "" && slices.ContainsFunc(f.Devices, func(d topology.Device) bool {
		return strings.EqualFold(d.Host, host) || strings.EqualFold(d.Host, short)
	})
}

// localPort is a port to scan from. The zero value leaves the choice open.
type localPort struct {
	adapter string
	number  int
	id      string // the adapter's device id, if known
}

func (l localPort) args() []string {
	if l.adapter == "" {
		return nil
	}
	return []string{"-C", l.adapter, "-P", strconv.Itoa(l.number)}
}

func (l localPort) seenIn(f *topology.Fabric) bool {
	at := func(p topology.Port) bool { return int(p.Number) == l.number && f.Devices[p.Device].ID == l.id }
	return slices.ContainsFunc(f.Cables, func(c topology.Cable) bool { return at(c.A) || at(c.B) })
}

func (c Config) ports() (ports []localPort, err error) {
	for _, name := range c.Ports {
		adapter, digits, numbered := strings.Cut(name, ":")
		port := localPort{adapter: adapter, number: 1}
		if numbered {
			port.number, err = strconv.Atoi(digits)
		}
		if err != nil || adapter == "" || port.number < 0 {
			return nil, fmt.Errorf("port %q is not like mlx5_0:1", name)
		}
		ports = append(ports, port)
	}
	if len(ports) == 0 && len(c.Via) == 0 {
		ports = c.activePorts()
	}
	if len(ports) == 0 {
		ports = []localPort{{}}
	}
	return ports, nil
}

func (c Config) activePorts() (ports []localPort) {
	sys := os.DirFS(cmp.Or(c.Sysfs, "/sys"))
	read := func(elem ...string) string {
		text, _ := fs.ReadFile(sys, path.Join(elem...)) // an unreadable port is not active
		return strings.TrimSpace(string(text))
	}
	dirs, _ := fs.Glob(sys, "class/infiniband/*/ports/*") // the pattern is valid
	for _, dir := range dirs {
		adapter := path.Dir(path.Dir(dir))
		number, err := strconv.Atoi(path.Base(dir))
		if err == nil && read(dir, "link_layer") == "InfiniBand" && strings.HasSuffix(read(dir, "state"), "ACTIVE") {
			ports = append(ports, localPort{path.Base(adapter), number, "H-" + strings.ReplaceAll(read(adapter, "node_guid"), ":", "")})
		}
	}
	return ports
}
