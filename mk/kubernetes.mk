# The Kubernetes controller and its chart, against a real control plane.
# docs/kubernetes.md has the benchmark's method.

TOOLS += tools-helm
CLUSTER_TESTS += test-kubernetes
ALLOT_KUBE := $(TOOLS_DIR)/e2e/allot-kube
KUBE_TEST := ALLOT_KUBE=$(ALLOT_KUBE) go test -C examples/kubernetes -count=1 -v ./internal/e2e

.PHONY: allot-kube test-kubernetes bench-kubernetes

tools-helm:
	@test -x $(TOOLS_DIR)/helm/bin/helm || micromamba create -y -q -p $(TOOLS_DIR)/helm -c conda-forge kubernetes-helm=4.2.0
	@mkdir -p $(TOOLS_DIR)/bin && ln -sf $(TOOLS_DIR)/helm/bin/helm $(TOOLS_DIR)/bin/

allot-kube:
	go build -C examples/kubernetes -o $(ALLOT_KUBE) ./cmd/allot-kube

test-kubernetes: allot-kube
	$(KUBE_TEST) -cluster

# Optional: NODES=1000 PODS=5000
bench-kubernetes: allot-kube
	$(KUBE_TEST) -run '^$$' -bench Bind -benchtime 1x -timeout 0 -cluster -nodes $(or $(NODES),1000) -pods $(or $(PODS),5000)
