package client

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var errDeposed = errors.New("no longer the leader: the lease could not be renewed")

// Elect waits for a Lease, or for ctx to end. It then calls lead with a context that
// ends only if the lease is lost, and gives the lease up when lead returns.
func (c *Client) Elect(ctx context.Context, namespace, name string, lease time.Duration, lead func(term context.Context) error) error {
	host, _ := os.Hostname() // Only for people.
	won := make(chan context.Context, 1)
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Client: c.Leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	lease = lease.Truncate(time.Second) // As others read it.
	timed := &timedLock{Interface: lock, term: lease * 9 / 10, expiry: time.AfterFunc(math.MaxInt64, resign)}
	defer timed.expiry.Stop()
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: timed, LeaseDuration: lease, RenewDeadline: lease * 2 / 3, RetryPeriod: lease / 8,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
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
	case <-resigned:
		return errDeposed
	case term := <-won:
		if err := lead(term); term.Err() == nil {
			return err
		}
		return errDeposed
	}
}

// timedLock fires a timer when its last renewal is about to run out. After a pause of
// the process, the elector alone would try for ten more seconds beside a new leader.
type timedLock struct {
	resourcelock.Interface
	term   time.Duration
	expiry *time.Timer
}

func (l *timedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renewed(record, l.Interface.Create(ctx, record))
}

func (l *timedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renewed(record, l.Interface.Update(ctx, record))
}

func (l *timedLock) renewed(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		l.expiry.Reset(l.term - time.Since(record.RenewTime.Time))
	}
	return err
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
