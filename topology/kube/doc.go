// Package kube reads a topology from Kubernetes node labels, and turns a
// topology into Kubernetes objects. It works on plain data: it imports no
// Kubernetes module and talks to no cluster.
//
// A [Source] reads labels. [Labels] gives each node's own labels, with
// Topograph's keys unless told otherwise, and the functions that return an
// [Object] give what Node Feature Discovery, Slinky, kwok, Kueue and KAI read.
//
// Results are sorted and depend on nothing but the arguments. A domain has the
// same name here as in Slurm's files: its own where that is a valid label value
// that no other domain has, and otherwise a cleaned form with a digest.
//
// The package keeps no state, so any goroutine may call it.
package kube
