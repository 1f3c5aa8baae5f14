package client

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// frozen keeps one Lease. From a time on, it holds up the elector as a pause of the
// whole process would, whatever its deadlines.
type frozen struct {
	coordinationv1.LeaseInterface
	lease       *coordination.Lease
	from, until time.Time
}

func (f *frozen) Leases(string) coordinationv1.LeaseInterface { return f }

func (f *frozen) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordination.Lease, error) {
	if f.lease == nil {
		return nil, apierrors.NewNotFound(coordination.Resource("leases"), name)
	}
	return f.lease.DeepCopy(), nil
}

func (f *frozen) Create(_ context.Context, lease *coordination.Lease, _ metav1.CreateOptions) (*coordination.Lease, error) {
	f.lease = lease.DeepCopy()
	return lease, nil
}

func (f *frozen) Update(ctx context.Context, lease *coordination.Lease, _ metav1.UpdateOptions) (*coordination.Lease, error) {
	if time.Now().After(f.from) {
		time.Sleep(time.Until(f.until))
		return nil, context.DeadlineExceeded
	}
	return f.Create(ctx, lease, metav1.CreateOptions{})
}

func TestTermEndsBeforeTheLeaseRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = 15 * time.Second
		leases := &frozen{from: time.Now().Add(time.Minute), until: time.Now().Add(time.Hour)}
		var ended time.Time
		err := (&Client{Leases: leases}).Elect(t.Context(), "ns", "allot", lease, func(term context.Context) error {
			<-term.Done()
			ended = time.Now()
			return nil
		})
		assert.ErrorIs(t, err, errDeposed)
		assert.WithinRange(t, ended, leases.from, leases.lease.Spec.RenewTime.Add(lease-time.Second))
	})
}
