# Build from the root of the repository:
#
#	docker build -f examples/kubernetes/Dockerfile -t allot-kube .

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
# NVML needs cgo. The driver's library is loaded at run time, where there is one.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -C examples/kubernetes -trimpath -o /out/ ./cmd/allot-kube && \
    go build -C topology/cloud -trimpath -o /out/ ./cmd/allot-topo

FROM debian:bookworm-slim
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates infiniband-diags && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["allot-kube"]
