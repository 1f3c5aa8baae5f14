package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/clustertest"
	"github.com/allot-sched/allot/placement"
)

func TestGangSplitsEvenly(t *testing.T) {
	for gpus, want := range map[int][]int{0: {0}, 3: {3}, 8: {8}, 12: {6, 6}, 13: {7, 6}, 17: {6, 6, 5}, 31: {8, 8, 8, 7}} {
		var got []int
		for _, role := range placement.Gang(gpus, 8).Roles {
			for range role.Count {
				got = append(got, role.Each.GPUs)
			}
		}
		assert.Equal(t, want, got)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	selecting := func(r placement.Requirement) placement.Request {
		return roles(placement.Role{Name: "w", Count: 1, Selector: placement.Selector{AnyOf: [][]placement.Requirement{{r}}}})
	}
	c := clustertest.Racks(t, eightGPUs)
	for want, r := range map[string]placement.Request{
		"request has 0 roles: want 1 to 64":      placement.Gang(8, 0),
		"each worker asks for -1 GPUs":           placement.Gang(-1, 8),
		"137438953472 workers: want 1 to":        placement.Gang(1<<40, 8),
		`role "1": 0 workers`:                    roles(placement.Role{Count: 1}, placement.Role{}),
		`role "w": another role has this name`:   roles(placement.Role{Name: "w", Count: 1}, placement.Role{Name: "w", Count: 1}),
		`unknown tier "rack": want tier-0`:       within("rack", placement.Gang(8, 8)),
		`label "k": unknown operator "in"`:       selecting(placement.Requirement{Key: "k", Operator: "in"}),
		`label "k": operator In needs a value`:   selecting(placement.Requirement{Key: "k", Operator: placement.In}),
		`operator Gt needs one integer, not ["x`: selecting(placement.Requirement{Key: "k", Operator: placement.GreaterThan, Values: []string{"x"}}),
	} {
		_, err := c.Compile(r)
		assert.ErrorContains(t, err, want)
	}
}

func TestShapesAreInternedAndCounted(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, []string{"a", "b"})
	r := placement.Gang(13, 8)
	shape := compile(t, c, r)
	r.Roles[0].Count++
	assert.NotSame(t, shape, compile(t, c, r))
	assert.Same(t, shape, compile(t, c, placement.Gang(13, 8)))
	assert.Equal(t, placement.Gang(13, 8), shape.Request())
	assert.Equal(t, []int{2, 13, 13}, []int{shape.Workers(), shape.GPUs(), shape.Total().GPUs})

	var p placement.Placement
	c.Forget(shape)
	require.True(t, c.Find(shape, placement.Scope{}, &p))
	c.Forget(shape)
	compile(t, c, placement.Gang(2, 8)) // takes over its number
	assert.False(t, c.Find(shape, placement.Scope{}, &p))
	assert.Equal(t, placement.ReasonUnknownShape, c.Explain(shape, placement.Scope{}).Code)
	assert.Error(t, c.Check(nil))
}

func TestSelector(t *testing.T) {
	labels := map[string]string{"gpu": "h100", "gb": "80"}
	requirement := func(key string, op placement.Operator, values ...string) []placement.Requirement {
		return []placement.Requirement{{Key: key, Operator: op, Values: values}}
	}
	for _, tc := range []struct {
		text  string
		anyOf [][]placement.Requirement
		want  bool
	}{
		{"gpu in (a100, h100)", [][]placement.Requirement{requirement("gpu", placement.In, "a100", "h100")}, true},
		{"zone in ()", [][]placement.Requirement{requirement("zone", placement.In, "")}, false},
		{"gpu notin (h100)", [][]placement.Requirement{requirement("gpu", placement.NotIn, "h100")}, false},
		{"zone notin (a)", [][]placement.Requirement{requirement("zone", placement.NotIn, "a")}, true},
		{"gb>79", [][]placement.Requirement{requirement("gb", placement.GreaterThan, "79")}, true},
		{"gb<80", [][]placement.Requirement{requirement("gb", placement.LessThan, "80")}, false},
		{"gpu>1", [][]placement.Requirement{requirement("gpu", placement.GreaterThan, "1")}, false},
		{"gpu, !gb", [][]placement.Requirement{append(requirement("gpu", placement.Exists), requirement("gb", placement.DoesNotExist)...)}, false},
		{"(zone) or (!spot)", [][]placement.Requirement{requirement("zone", placement.Exists), requirement("spot", placement.DoesNotExist)}, true},
	} {
		s := placement.Selector{AnyOf: tc.anyOf}
		assert.Equal(t, tc.text, s.String())
		assert.Equal(t, tc.want, s.Matches(labels), tc.text)
	}
}

func TestTolerations(t *testing.T) {
	c, err := placement.New(nil, []placement.Node{{Name: "a", Taints: []placement.Taint{
		{Key: "team", Value: "x", Effect: "NoSchedule"}, {Key: "soft", Effect: "PreferNoSchedule"},
	}}})
	require.NoError(t, err)
	for toleration, want := range map[placement.Toleration]bool{
		{Key: "team", Value: "x"}:                      true,
		{Key: "team", AnyValue: true}:                  true,
		{AnyValue: true, Effect: "NoSchedule"}:         true,
		{Key: "team", Value: "y"}:                      false,
		{Key: "team", Value: "x", Effect: "NoExecute"}: false,
		{Key: "other", AnyValue: true}:                 false,
	} {
		_, err := c.Place(roles(placement.Role{Count: 1, Tolerations: []placement.Toleration{toleration}}))
		assert.Equal(t, want, err == nil, "%+v", toleration)
	}
}

func TestAMissingArgumentIsNoPanic(t *testing.T) {
	c := clustertest.Racks(t, eightGPUs, []string{"a", "b"})
	shape, anywhere := compile(t, c, placement.Gang(8, 8)), placement.Scope{}
	assert.True(t, c.Find(shape, anywhere, nil))
	assert.False(t, c.Find(compile(t, c, placement.Gang(24, 8)), anywhere, nil))
	assert.False(t, c.Complete(shape, anywhere, nil))
	assert.Zero(t, c.Leaves(nil))
	assert.Nil(t, c.RanksOf(nil))
	_, err := c.Take(shape, nil)
	assert.ErrorContains(t, err, "0 ranks given")
	_, err = c.Take(new(placement.Shape), new(placement.Placement))
	assert.ErrorContains(t, err, "not compiled")

	run, err := c.Place(placement.Gang(8, 8))
	require.NoError(t, err)
	assert.True(t, c.Replace(run, id(t, c, "a"), anywhere, nil))
}
