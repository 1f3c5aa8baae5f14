// Embed is an in-house scheduler built from the fairshare, placement and preempt
// packages alone. The scheduler is in scheduler.go; this file runs a day's jobs
// through it on a virtual clock.
//
//	go run ./examples/embed
package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/allot-sched/allot/fairshare"
	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/preempt"
)

const gpusPerNode = 8

func main() {
	s := newScheduler(4)
	language, vision := must(s.ledger.Add("language", 3)), must(s.ledger.Add("vision", 1))
	s.notify = func(event string, j *job) {
		var nodes []string
		for _, rank := range s.cluster.Ranks(j.run) {
			nodes = append(nodes, rank.Node)
		}
		fmt.Printf("%2.0fh  %-6s %-9s %-8s %2d GPUs on %s\n",
			s.ledger.Now().Hours(), event, j.name, s.ledger.Path(j.group), j.gpus, strings.Join(nodes, ","))
	}
	check(simulate(s, map[time.Duration][]*job{
		0: {
			{name: "sweep", group: vision, gpus: 8, work: 6 * time.Hour},
			{name: "diffusion", group: vision, gpus: 24, protected: 4 * time.Hour, work: 10 * time.Hour},
		},
		1 * time.Hour: {{name: "eval", group: language, gpus: 8, protected: time.Hour, work: time.Hour}},
		3 * time.Hour: {{name: "pretrain", group: language, gpus: 24, protected: 8 * time.Hour, work: 8 * time.Hour}},
	}))
	for g := range s.ledger.Groups() {
		standing, hour := s.ledger.Standing(g), time.Hour.Milliseconds()
		fmt.Printf("%s used %d of its %d GPU-hours\n", s.ledger.Path(g), standing.Usage/hour, standing.Entitlement/hour)
	}
}

func newScheduler(nodes int) *scheduler {
	specs := make([]placement.Node, nodes)
	for i := range specs {
		specs[i] = placement.Node{Name: fmt.Sprint("gpu", i+1), Capacity: placement.Resources{GPUs: gpusPerNode}}
	}
	cluster := must(placement.New(nil, specs)) // Give it a topology.Tree to keep gangs close.
	ledger := must(fairshare.New(fairshare.Config{}, 0))
	check(ledger.SetCapacity(int64(cluster.OpenGPUs())))
	return &scheduler{ledger: ledger, cluster: cluster, selector: preempt.New(cluster)}
}

// simulate ticks at each of the ledger's steps until all jobs have finished.
// Arrivals must fall on steps.
func simulate(s *scheduler, arrivals map[time.Duration][]*job) error {
	for now := s.ledger.Now(); len(arrivals)+len(s.queued)+len(s.running) > 0; now = s.ledger.NextStep() {
		s.ledger.Advance(now)
		for _, j := range slices.Clone(s.running) {
			if now < j.started+j.work {
				continue
			}
			if err := s.finish(j, now); err != nil {
				return err
			}
		}
		for _, j := range arrivals[now] {
			if err := s.submit(j); err != nil {
				return fmt.Errorf("submit %s: %w", j.name, err)
			}
		}
		delete(arrivals, now)
		if err := s.schedule(now); err != nil {
			return err
		}
	}
	return nil
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
