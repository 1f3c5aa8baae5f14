package controller

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
)

func TestHungWriteLeavesTimeToSaveTheBooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutbox(t.Context(), nil, newInbox(), hclog.NewNullLogger())
		o.add([]write{{do: func(ctx context.Context, _ cluster) error {
			<-ctx.Done()
			return ctx.Err()
		}}})
		synctest.Wait()
		began := time.Now()
		o.close()
		assert.Less(t, time.Since(began), 15*time.Second, "a pod has 30 seconds to exit")
	})
}
