package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/allot-sched/allot/transport"
)

func workerName(rank int) string { return fmt.Sprint("worker-", rank) }

func newIdentities(workers int) ([]*transport.Identity, error) {
	names := make([]string, workers)
	for rank := range names {
		names[rank] = workerName(rank)
	}
	_, ids, err := transport.NewCluster(names...)
	return ids, err
}

func writeIdentities(dir string, workers int) error {
	ids, err := newIdentities(workers)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for _, id := range ids {
		cert, key, ca := id.PEM()
		for name, text := range map[string][]byte{id.Name() + ".crt": cert, id.Name() + ".key": key, "ca.crt": ca} {
			if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadIdentities returns, by rank, the identities of the workers that this process runs.
func loadIdentities(o *options) ([]*transport.Identity, error) {
	if o.hosts == nil {
		return newIdentities(o.workers)
	}
	var pems [3][]byte
	var err error
	for i, name := range []string{workerName(o.rank) + ".crt", workerName(o.rank) + ".key", "ca.crt"} {
		if pems[i], err = os.ReadFile(filepath.Join(o.certs, name)); err != nil {
			return nil, err
		}
	}
	ids := make([]*transport.Identity, o.workers)
	ids[o.rank], err = transport.ParseIdentity(pems[0], pems[1], pems[2])
	return ids, err
}
