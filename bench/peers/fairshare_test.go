package peers

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	schdcache "sigs.k8s.io/kueue/pkg/cache/scheduler"
	utiltesting "sigs.k8s.io/kueue/pkg/util/testing"
	builder "sigs.k8s.io/kueue/pkg/util/testing/v1beta2"

	"github.com/allot-sched/allot/fairshare"
)

// groups is a set of equal siblings that each use a different number of GPUs,
// on both sides. Each side's order sorts them afresh from the same shuffle.
type groups struct {
	gpus []int

	ledger  *fairshare.Ledger
	handles []fairshare.Group
	sorted  []fairshare.Group

	queues []*schdcache.ClusterQueueSnapshot
	shares []queueShare
}

type queueShare struct {
	queue int
	share schdcache.DRS
}

func newGroups(t testing.TB, n int) *groups {
	g := &groups{gpus: rand.New(rand.NewPCG(1, 6)).Perm(n)}
	ctx, log := logr.NewContext(t.Context(), logr.Discard()), logr.Discard()
	var err error
	g.ledger, err = fairshare.New(fairshare.Config{}, 0)
	require.NoError(t, err)
	require.NoError(t, g.ledger.SetCapacity(int64(n*n)))

	// The cohort owns all the quota, so all usage is borrowed and counts to a share.
	cache := schdcache.New(utiltesting.NewFakeClient(), schdcache.WithFairSharing(true))
	quota := func(gpus int) kueue.FlavorQuotas {
		return *builder.MakeFlavorQuotas(flavor).Resource(gpuResource, strconv.Itoa(gpus)).Obj()
	}
	cache.AddOrUpdateResourceFlavor(log, builder.MakeResourceFlavor(flavor).Obj())
	require.NoError(t, cache.AddOrUpdateCohort(builder.MakeCohort("all").ResourceGroup(quota(n*n)).Obj()))
	for i, gpus := range g.gpus {
		name := fmt.Sprint("g", i)
		handle, err := g.ledger.Add(name, 1)
		require.NoError(t, err)
		_, err = g.ledger.Start(handle, int64(gpus+1), 0, 0)
		require.NoError(t, err)
		g.handles = append(g.handles, handle)

		require.NoError(t, cache.AddClusterQueue(ctx, builder.MakeClusterQueue(name).Cohort("all").ResourceGroup(quota(0)).Obj()))
		run := builder.MakeWorkload(name, "default").Request(gpuResource, strconv.Itoa(gpus+1)).SimpleReserveQuota(name, flavor, epoch)
		require.True(t, cache.AddOrUpdateWorkload(log, run.Obj()))
	}
	g.ledger.Advance(24 * time.Hour)
	snapshot, err := cache.Snapshot(ctx)
	require.NoError(t, err)
	for i := range n {
		g.queues = append(g.queues, snapshot.ClusterQueue(kueue.ClusterQueueReference(fmt.Sprint("g", i))))
	}
	return g
}

func (g *groups) orderAllot() {
	g.sorted = append(g.sorted[:0], g.handles...)
	slices.SortFunc(g.sorted, g.ledger.Compare)
}

// orderKueue works each share out once, and not once for each comparison.
func (g *groups) orderKueue() {
	g.shares = g.shares[:0]
	for i, q := range g.queues {
		g.shares = append(g.shares, queueShare{i, q.DominantResourceShare()})
	}
	slices.SortFunc(g.shares, func(a, b queueShare) int { return cmp.Or(schdcache.CompareDRS(a.share, b.share), a.queue-b.queue) })
}

func TestBothOrderGroupsByUsage(t *testing.T) {
	g := newGroups(t, 100)
	g.orderAllot()
	g.orderKueue()
	for i, gpus := range g.gpus {
		require.Equal(t, g.handles[i], g.sorted[gpus])
		require.Equal(t, i, g.shares[gpus].queue)
	}
}

func BenchmarkFairShare(b *testing.B) {
	g := newGroups(b, 1000)
	b.Run("groups=1000/impl=allot", func(b *testing.B) {
		for b.Loop() {
			g.orderAllot()
		}
	})
	b.Run("groups=1000/impl=kueue", func(b *testing.B) {
		for b.Loop() {
			g.orderKueue()
		}
	})
}
