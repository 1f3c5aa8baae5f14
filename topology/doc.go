// Package topology describes what is wired to what in a GPU cluster.
//
// # Model
//
// A [Tree] is what schedulers use. Each [Node] has a path of switch names from
// its leaf (tier 0) outward, and may belong to an accelerator (NVLink) domain.
// [Build] puts the nodes in tree order, in which every [Domain] of every tier
// is a range of node indexes.
//
// A [Fabric] is the cables as they were found, from which [Fabric.Tree] derives
// a tree. A source that knows each node's path gives a tree directly.
//
// A [Provider] finds the tree of a real cluster. The subpackages hold one for
// each source, and the writers for Slurm and Kubernetes. [Merge] combines the
// trees of several, [Diff] compares two, and a [Tracker] keeps the last good one.
//
// # Guarantees
//
// A tree depends on the set of nodes given and not on their order. A domain is
// identified by its parent and its name, never by its name alone. Unconnected
// fabrics stay separate roots. No node is dropped in silence: what is odd comes
// back as a [Finding].
//
// # Concurrency
//
// A Tree never changes once built, so any goroutine may read it without a lock.
// The slices and maps that its methods return are shared and must not be
// modified. A Fabric is plain data: any number of goroutines may derive trees
// from one that none is changing.
package topology
