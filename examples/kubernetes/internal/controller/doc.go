// Package controller runs the engine on a Kubernetes cluster.
//
// One goroutine owns the engine and a mirror of the cluster's pods, nodes and
// budgets. Each step takes in what has changed, compares each affected gang with
// what the engine believes, schedules, and queues writes. Workers carry those out
// and hand back the results. Every write follows from state and not from an event,
// so one that fails is simply derived again.
//
// The pods are the journal: the first pod of a gang to be admitted carries the plan
// of the whole run. The books are saved now and then, and a new leader squares the
// last copy with the pods.
package controller
