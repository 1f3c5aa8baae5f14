// Package cloud holds a [topology.Provider] for each cloud's API, one to a
// subpackage so that a program links only the SDK it uses. It is a module of
// its own, which keeps those SDKs out of the root module. The command
// cmd/allot-topo is "allot topo" with these providers added.
//
// # Model
//
// Each subpackage has a Config, whose Discover method lists the instances of one
// region. Config.Nodes maps the id of each wanted instance to its node's name;
// package topology/metadata finds that map. When it is empty every instance is
// wanted, under the cloud's name for it or else under its id. A wanted instance
// that the cloud does not report is a node with no path, and a finding.
//
// # Guarantees
//
// A listing is whole or an error. A call that fails for a passing reason is made
// up to five times, waiting as long as Retry-After says, to five minutes. A
// repeated page token is an error. TLS is verified, an unencrypted endpoint must
// be on loopback, redirects are not followed, and errors hold no credentials.
//
// # Concurrency
//
// A Config keeps no state, so Discover may be called from any goroutine.
//
// The providers are tested against local servers that follow the vendors' SDKs
// and documents. None has met the real service.
package cloud
