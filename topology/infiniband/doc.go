// Package infiniband finds an InfiniBand fabric by running ibnetdiscover, or by
// reading its saved output.
//
// [Parse] gives the cables as a [topology.Fabric], from which
// [topology.Fabric.Tree] derives the tiers. A [Config] does both on a live
// cluster.
//
// An adapter's description gives its host and rail: "gpu01 mlx5_0". One that
// still has a vendor's or an image's default description is reported, and is
// not a host; a [NameMap] can name it.
//
// # Limits
//
// A capture is at most 1 GiB, with 65,536 switches and 4,194,304 devices.
//
// # Concurrency
//
// The package keeps no state, so any goroutine may call it.
package infiniband
