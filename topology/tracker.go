package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// Tracker keeps the last good tree of a provider. One goroutine calls Refresh;
// View is lock-free, and any goroutine may call it.
type Tracker struct {
	Provider Provider

	// MaxLoss is the largest fraction of the located nodes that one refresh may
	// lose. It is 0.5 by default, and 1 allows any loss short of all.
	MaxLoss float64

	// AllowIncomplete accepts a tree with an [Incomplete] finding.
	AllowIncomplete bool

	view atomic.Pointer[View]
}

// View is what a [Tracker] knows.
type View struct {
	Tree *Tree // nil until a refresh succeeds

	// Stale is why the latest refresh was refused, or nil if Tree came from it.
	Stale error
}

// View returns the outcome of the latest refresh.
func (t *Tracker) View() View {
	if v := t.view.Load(); v != nil {
		return *v
	}
	return View{}
}

// Refresh asks the provider again. If it fails, or its answer is empty,
// incomplete or much smaller than the last, the last good tree stays and is
// marked stale.
func (t *Tracker) Refresh(ctx context.Context) View {
	v := t.View()
	tree, err := t.discover(ctx)
	if err == nil {
		err = t.vet(v.Tree, tree)
	}
	if v.Stale = err; err == nil {
		v.Tree = tree
	}
	t.view.Store(&v)
	return v
}

func (t *Tracker) discover(ctx context.Context) (*Tree, error) {
	switch {
	case t.Provider == nil:
		return nil, errors.New("the tracker has no Provider")
	case !(t.MaxLoss >= 0 && t.MaxLoss <= 1):
		return nil, fmt.Errorf("the tracker's MaxLoss is %g, and must be from 0 to 1", t.MaxLoss)
	}
	return t.Provider.Discover(ctx)
}

func (t *Tracker) vet(last, next *Tree) error {
	had, has := located(last), located(next)
	if has == 0 {
		return errors.New("the topology came back empty")
	}
	if i := slices.IndexFunc(next.findings, func(f Finding) bool { return f.Code == Incomplete }); i >= 0 && !t.AllowIncomplete {
		return fmt.Errorf("the topology came back %s", next.findings[i])
	}
	limit := t.MaxLoss
	if limit == 0 {
		limit = 0.5
	}
	if float64(had-has) > limit*float64(had) {
		return fmt.Errorf("the topology came back with %d of %d nodes", has, had)
	}
	return nil
}

// located counts the nodes of which more than a name is known.
func located(t *Tree) (n int) {
	if t == nil {
		return 0
	}
	for i := range t.nodes {
		if node := &t.nodes[i]; node.Path != nil || node.Accelerator != "" || node.Inside != nil {
			n++
		}
	}
	return n
}
