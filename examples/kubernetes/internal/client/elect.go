package client

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrDeposed says that the lease ran out.
var ErrDeposed = errors.New("no longer the leader: the lease could not be renewed")

// Elect waits for a Lease, or for ctx to end. It then calls lead with a context that
// ends only if the lease is lost, and gives the lease up when lead returns.
func (c *Client) Elect(ctx context.Context, namespace, name string, lease time.Duration, lead func(term context.Context) error) error {
	host, _ := os.Hostname() // Only for people.
	won := make(chan context.Context, 1)
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Client: c.Leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: lease, RenewDeadline: lease * 2 / 3, RetryPeriod: lease / 8,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(campaign)
	}()
	defer func() {
		resign()
		<-resigned
		release(ctx, lock)
	}()
	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		if err := lead(term); term.Err() == nil {
			return err
		}
		return ErrDeposed
	}
}

// release spares the next leader its wait. The elector can do this itself, but would
// try it before it ends a term whose lease is lost, while another may already lead.
func release(ctx context.Context, lock *resourcelock.LeaseLock) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity = ""
		_ = lock.Update(ctx, *record) // Otherwise it runs out.
	}
}
