// Package e2e holds the tests and benchmarks that need a whole cluster: the allot
// binary as a server, with real agent processes or simulated ones.
package e2e
