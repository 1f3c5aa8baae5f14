// Package server is the reference scheduler's server: the HTTP API and the
// agents' side of the cluster, around package state.
//
// # Model
//
// A server loads the stored state, follows the log while another leads, and
// leads when the store gives it a term. Everything that belongs to one term is in
// a leader, and goes with it: after any failed write the server reads the state
// from the store again.
//
// One goroutine, the leader's loop, owns the state. Each turn it takes all the
// requests and reports that have arrived, lets the engines decide, and stores
// the result in one commit. Only then does it publish a view, send orders and
// reply, so nothing is seen, dispatched or acknowledged before it is durable.
//
// Reads use the last view and take no lock that the loop needs. Explanations and
// snapshots use a mirror of the engines, which follows their records.
package server
