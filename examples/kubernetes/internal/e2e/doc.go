// Package e2e tests allot-kube and its chart against a real etcd, API server,
// kube-scheduler and kube-controller-manager, with a stand-in for the kubelet. The
// tests run only with -cluster, as "make test-kubernetes" gives it.
package e2e
