// Command barrier shows barriers staying fast beside bulk traffic.
//
// In each step, every worker sends a gradient to the next in a ring. While it is
// on its way, the workers meet at several barriers, as the stages of a pipeline
// would. The same steps run over TCP and over package transport.
//
// With no flags all workers run in this process, over loopback, and each worker's
// link is modelled by a rate limit. On real hosts, run once:
//
//	barrier -make-certs DIR -workers 4
//
// and then on each host, with a copy of DIR:
//
//	barrier -certs DIR -hosts a:7400,b:7400,c:7400,d:7400 -rank N
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

type options struct {
	workers, steps, barriers, gradient int
	mbit                               int64
	hosts                              []string
	rank                               int
	certs                              string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "barrier:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var o options
	flags := flag.NewFlagSet("barrier", flag.ContinueOnError)
	flags.IntVar(&o.workers, "workers", 4, "number of workers, without -hosts")
	flags.IntVar(&o.steps, "steps", 20, "training steps")
	flags.IntVar(&o.barriers, "barriers", 8, "barriers in each step")
	flags.IntVar(&o.gradient, "gradient", 4<<20, "`bytes` that each worker sends in a step")
	flags.Int64Var(&o.mbit, "mbit", 400, "rate of each modelled link in Mbit/s, or 0 for no limit; unused with -hosts")
	hosts := flags.String("hosts", "", "host:port of every worker, by rank, with commas between")
	flags.IntVar(&o.rank, "rank", 0, "which of -hosts this process is")
	flags.StringVar(&o.certs, "certs", "", "`directory` written by -make-certs")
	makeCerts := flags.String("make-certs", "", "write certificates for -workers to this `directory`, and exit")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *hosts != "" {
		o.hosts = strings.Split(strings.ReplaceAll(*hosts, " ", ""), ",")
		o.workers, o.mbit = len(o.hosts), 0
	}
	switch {
	case o.workers < 2 || o.workers > 256 || o.rank < 0 || o.rank >= o.workers:
		return errors.New("there must be 2 to 256 workers, and -rank must be one of them")
	case o.steps < 1 || o.barriers < 1 || o.mbit < 0 || o.gradient < 1 || o.gradient > maxGradient:
		return fmt.Errorf("-steps, -barriers and -gradient must be positive, -gradient at most %d, and -mbit not negative", maxGradient)
	case *makeCerts != "":
		return writeIdentities(*makeCerts, o.workers)
	case o.hosts != nil && o.certs == "":
		return errors.New("-hosts needs -certs")
	}

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "transport\tstep p50\tbarrier p50\tbarrier p99")
	for _, network := range []struct {
		name   string
		listen listenFunc
	}{{"tcp", listenTCP}, {"allot", listenAllot}} {
		times, err := train(ctx, &o, network.listen)
		if err != nil {
			return fmt.Errorf("%s: %w", network.name, err)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", network.name, percentile(times.steps, 50), percentile(times.barriers, 50), percentile(times.barriers, 99))
	}
	return table.Flush()
}

func percentile(times []time.Duration, p int) string {
	slices.Sort(times)
	return fmt.Sprintf("%.2f ms", times[(len(times)*p+99)/100-1].Seconds()*1e3)
}
