package topology

import "context"

// Provider finds the topology of a cluster. It will never gain a method.
type Provider interface {
	// Discover returns the cluster as it is now. An answer that may be partial
	// is an error, or a tree with an [Incomplete] finding; it is never just a
	// smaller tree.
	Discover(ctx context.Context) (*Tree, error)
}

// ProviderFunc makes a function a [Provider].
type ProviderFunc func(ctx context.Context) (*Tree, error)

// Discover calls f.
func (f ProviderFunc) Discover(ctx context.Context) (*Tree, error) { return f(ctx) }
