package peers

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	schdcache "sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/resources"
	"sigs.k8s.io/kueue/pkg/scheduler/flavorassigner"
	"sigs.k8s.io/kueue/pkg/scheduler/preemption"
	"sigs.k8s.io/kueue/pkg/scheduler/preemption/expectations"
	"sigs.k8s.io/kueue/pkg/util/tas"
	utiltesting "sigs.k8s.io/kueue/pkg/util/testing"
	builder "sigs.k8s.io/kueue/pkg/util/testing/v1beta2"
	nodebuilder "sigs.k8s.io/kueue/pkg/util/testingjobs/node"
	"sigs.k8s.io/kueue/pkg/workload"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
)

const (
	gpuResource = corev1.ResourceName("nvidia.com/gpu")
	flavor      = "gpu"
	queue       = "cluster"
)

// tierLabels are the node labels that stand for our tiers in Kueue's topology.
var tierLabels = map[string]string{"tier-0": "example.com/leaf", "tier-1": "example.com/block"}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// kueueSide is Kueue's snapshot of one of our clusters and its runs.
type kueueSide struct {
	snapshot  *schdcache.Snapshot
	queue     *schdcache.ClusterQueueSnapshot
	preemptor *preemption.Preemptor
	runs      []placement.Allocation // by the name of their workloads
}

func quantities(r placement.Resources, times int) corev1.ResourceList {
	return corev1.ResourceList{
		gpuResource:           *resource.NewQuantity(int64(r.GPUs*times), resource.DecimalSI),
		corev1.ResourceCPU:    *resource.NewMilliQuantity(r.MilliCPU*int64(times), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(r.Memory*int64(times), resource.BinarySI),
	}
}

func mirror(t testing.TB, c *placement.Cluster, runs []placement.Allocation) *kueueSide {
	ctx, log := logr.NewContext(t.Context(), logr.Discard()), logr.Discard()
	client := utiltesting.NewFakeClient()
	cache := schdcache.New(client)
	cache.AddOrUpdateTopology(log, builder.MakeTopology("fabric").Levels(tierLabels["tier-1"], tierLabels["tier-0"], corev1.LabelHostname).Obj())
	cache.AddOrUpdateResourceFlavor(log, builder.MakeResourceFlavor(flavor).NodeLabel(corev1.LabelOSStable, "linux").TopologyName("fabric").Obj())
	var capacity placement.Resources
	for id := range c.Nodes() {
		status, _ := c.Status(id)
		capacity = status.Capacity
		allocatable := quantities(capacity, 1)
		allocatable[corev1.ResourcePods] = resource.MustParse("110")
		node := nodebuilder.MakeNode(status.Name).StatusAllocatable(allocatable).Ready().
			Label(corev1.LabelOSStable, "linux").Label(corev1.LabelHostname, status.Name).Label(clustertest.PoolLabel, clustertest.Pool)
		for tier, label := range tierLabels {
			node.Label(label, strconv.Itoa(c.DomainOf(id, tier)))
		}
		cache.TASCache().SyncNode(node.Obj())
	}
	quotas := builder.MakeFlavorQuotas(flavor)
	for name, total := range quantities(capacity, c.Len()) {
		quotas.Resource(name, total.String())
	}
	require.NoError(t, cache.AddClusterQueue(ctx, builder.MakeClusterQueue(queue).ResourceGroup(*quotas.Obj()).
		Preemption(kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority}).Obj()))
	for i, run := range runs {
		require.True(t, cache.AddOrUpdateWorkload(log, admitted(i, c.Shape(run), c.Ranks(run))))
	}
	snapshot, err := cache.Snapshot(ctx)
	require.NoError(t, err)
	preemptor := preemption.New(client, workload.Ordering{}, nil, nil, false, clock.RealClock{}, nil, expectations.New(), nil)
	return &kueueSide{snapshot, snapshot.ClusterQueue(queue), preemptor, runs}
}

// podSets translates a request. Kueue's tiers bind each pod set on its own, so
// only a request of one role may have a tier as a whole.
func podSets(r placement.Request) (sets []kueue.PodSet) {
	for i, role := range r.Roles {
		set := builder.MakePodSet(kueue.PodSetReference(strconv.Itoa(i)), role.Count).NodeSelector(role.Selector.Labels)
		for name, amount := range quantities(role.Each, 1) {
			set.Request(name, amount.String())
		}
		if tier := r.Within + role.Within; tier != "" {
			set.RequiredTopologyRequest(tierLabels[tier])
		} else {
			set.PreferredTopologyRequest(tierLabels["tier-0"])
		}
		sets = append(sets, *set.Obj())
	}
	return sets
}

// admitted makes the workload of a run of one role. Its priority is its GPUs,
// which is also its cost on our side: both are told to evict small runs first.
func admitted(i int, shape *placement.Shape, ranks []placement.Rank) *kueue.Workload {
	where := builder.MakeTopologyAssignment([]string{corev1.LabelHostname})
	for _, rank := range ranks {
		where.Domain(tas.TopologyDomainAssignment{Values: []string{rank.Node}, Count: 1})
	}
	assignment := builder.MakePodSetAssignment("0").Count(int32(len(ranks))).TopologyAssignment(where.Obj())
	for name, total := range quantities(shape.Total(), 1) {
		assignment.Assignment(name, flavor, total.String())
	}
	return builder.MakeWorkload(strconv.Itoa(i), "default").UID(types.UID(fmt.Sprintf("%08d", i))).
		Priority(int32(shape.GPUs())).PodSets(podSets(shape.Request())...).
		ReserveQuotaAt(builder.MakeAdmission(queue).PodSets(assignment.Obj()).Obj(), epoch).AdmittedAt(true, epoch).Obj()
}

func tasRequests(r placement.Request) schdcache.WorkloadTASRequests {
	var requests schdcache.FlavorTASRequests
	for _, set := range podSets(r) {
		requests = append(requests, schdcache.TASPodSetRequests{
			PodSet: &set, SinglePodRequests: resources.NewRequestsFromPodSpec(&set.Template.Spec), Count: set.Count, Flavor: flavor,
		})
	}
	return schdcache.WorkloadTASRequests{flavor: requests}
}

// place returns the nodes of each role, or nil if Kueue refuses.
func (k *kueueSide) place(r placement.Request) (nodes [][]string) {
	result := k.queue.FindTopologyAssignmentsForWorkload(tasRequests(r))
	if result.Failure() != nil {
		return nil
	}
	nodes = make([][]string, len(r.Roles))
	for i := range nodes {
		for _, d := range result[kueue.PodSetReference(strconv.Itoa(i))].TopologyAssignment.Domains {
			for range d.Count {
				nodes[i] = append(nodes[i], d.Values[len(d.Values)-1])
			}
		}
	}
	return nodes
}

// victimSearch assigns flavors for an urgent request, and returns the search
// that Kueue's scheduler would run next.
func (k *kueueSide) victimSearch(t testing.TB, r placement.Request) func() []*preemption.Target {
	info := workload.NewInfo(builder.MakeWorkload("urgent", "default").Priority(1 << 20).PodSets(podSets(r)...).Obj())
	info.ClusterQueue = queue
	oracle := preemption.NewOracle(k.preemptor, k.snapshot)
	assignment := flavorassigner.New(info, k.queue, k.snapshot.ResourceFlavors, false, oracle, nil).Assign(logr.Discard(), nil)
	require.Equal(t, flavorassigner.Preempt, assignment.RepresentativeMode(), assignment.Message())
	return func() []*preemption.Target {
		return k.preemptor.GetTargets(logr.Discard(), *info, assignment, k.snapshot)
	}
}

// evict returns Kueue's victims for a request, and its nodes once they are gone.
func (k *kueueSide) evict(t testing.TB, r placement.Request) (victims []placement.Allocation, nodes [][]string) {
	var infos []*workload.Info
	for _, target := range k.victimSearch(t, r)() {
		i, err := strconv.Atoi(target.WorkloadInfo.Obj.Name)
		require.NoError(t, err)
		victims, infos = append(victims, k.runs[i]), append(infos, target.WorkloadInfo)
	}
	defer k.snapshot.SimulateWorkloadRemoval(infos)()
	return victims, k.place(r)
}
