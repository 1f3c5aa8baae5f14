package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/scheduler"
)

func TestBadBudgetsLeaveTheOthersInForce(t *testing.T) {
	epoch := time.Unix(0, 0)
	tree := NewTree(map[string]*Budget{
		"lab":    {Spec: Spec{Share: 1, Namespaces: []string{"head"}}},
		"vision": {Spec: Spec{Share: 1, Parent: "lab", Namespaces: []string{"cv"}, Changes: []Change{{epoch.Add(time.Hour), 3}, {epoch.Add(time.Minute), 2}}}},
		"open":   {Spec: Spec{Share: 1, Namespaces: []string{"*"}}},
		"orphan": {Spec: Spec{Share: 1, Parent: "gone"}},
		"loop":   {Spec: Spec{Share: 1, Parent: "loop"}},
		"minus":  {Spec: Spec{Share: -1}},
		"below":  {Spec: Spec{Share: 1, Parent: "minus"}},
	}, epoch)
	engine, err := scheduler.New(scheduler.Config{}, 0)
	require.NoError(t, err)
	_, err = tree.Apply(engine, nil)
	require.NoError(t, err)
	assert.Equal(t, []scheduler.Budget{
		{Group: "lab", Share: 1},
		{Group: "lab/vision", Share: 1, Changes: []scheduler.ShareChange{{At: time.Minute, Share: 2}, {At: time.Hour, Share: 3}}},
		{Group: "open", Share: 1},
	}, engine.Budgets())

	for _, c := range [][3]string{{"cv", "vision", "lab/vision"}, {"head", "vision", "lab/vision"}, {"any", "open", "open"}} {
		found, err := tree.Charge(c[0], c[1])
		require.NoError(t, err)
		assert.Equal(t, c[2], found)
	}
	for _, c := range [][3]string{
		{"any", "vision", "not given"}, {"head", "lab", "below it"}, {"any", "none", "no budget"},
		{"any", "orphan", `"gone"`}, {"any", "loop", "a loop"}, {"any", "below", "not in force"},
	} {
		_, err := tree.Charge(c[0], c[1])
		assert.ErrorContains(t, err, c[2])
	}
}
