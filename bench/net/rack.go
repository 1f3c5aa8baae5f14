//go:build linux

package main

import (
	"context"
	_ "embed"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/allot-sched/allot/bench/net/rpc"
)

//go:embed testbed
var testbedScript string

func testbed(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-c", testbedScript, "testbed"}, args...)...)
	cmd.Env = append(os.Environ(), fmt.Sprint("TESTBED=allot", os.Getpid()))
	cmd.Stderr = os.Stderr
	return cmd
}

// compare builds a rack, runs each transport on it, and prints a line for each.
func compare(ctx context.Context, s *scenario, names []string) (err error) {
	creds, err := rpc.NewCredentials()
	if err != nil {
		return err
	}
	prio := map[bool]string{true: "on", false: "off"}[s.Priority]
	defer func() { err = errors.Join(err, testbed(context.Background(), "down").Run()) }()
	if err := testbed(ctx, "up", "--hosts", strconv.Itoa(hosts), "--rate", strconv.Itoa(s.Mbit), "--prio", prio).Run(); err != nil {
		return fmt.Errorf("build the rack, which needs root, iproute2 and ethtool: %w", err)
	}
	if ideal := summarise("", s.ideal()); ideal.LongP99 != nil {
		fmt.Fprintf(os.Stderr, "ideal shortest-first on these arrivals: long p50 %.0f ms, p99 %.0f ms\n", *ideal.LongP50, *ideal.LongP99)
	}
	out := json.NewEncoder(os.Stdout)
	for i, name := range names {
		r, err := measure(ctx, order{Scenario: *s, Transport: name, Port: 7000 + 2*i, Credentials: creds})
		if err != nil {
			return fmt.Errorf("%s: %w", name, errors.Join(err, ctx.Err()))
		}
		if name == "allot" {
			err = out.Encode(summarise("ping", r.Pings))
		}
		if err := errors.Join(err, out.Encode(summarise(name, r.Calls))); err != nil {
			return err
		}
	}
	return nil
}

// process is a host, as the coordinator sees it.
type process struct {
	cmd   *exec.Cmd
	stdin io.Closer
	to    *gob.Encoder
	from  *gob.Decoder
}

func startHost(ctx context.Context, host int) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := testbed(ctx, "exec", strconv.Itoa(host), self, "-host")
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	return &process{cmd, stdin, gob.NewEncoder(stdin), gob.NewDecoder(stdout)}, cmd.Start()
}

// measure runs one transport on fresh processes, which take each step together.
func measure(ctx context.Context, o order) (all result, err error) {
	var rack []*process
	defer func() {
		for _, p := range rack {
			err = errors.Join(err, p.stdin.Close(), p.cmd.Wait())
		}
	}()
	for host := 1; host <= hosts; host++ {
		p, err := startHost(ctx, host)
		if err != nil {
			return all, err
		}
		rack = append(rack, p)
	}
	for range steps {
		o.Start = time.Now().Add(300 * time.Millisecond)
		for i, p := range rack {
			if o.Host = i + 1; p.to.Encode(o) != nil {
				return all, fmt.Errorf("host %d has stopped", o.Host)
			}
		}
		for i, p := range rack {
			var r result
			if err := p.from.Decode(&r); err != nil {
				return all, fmt.Errorf("host %d: %w", i+1, err)
			}
			all.Calls, all.Pings = append(all.Calls, r.Calls...), append(all.Pings, r.Pings...)
		}
	}
	return all, nil
}
