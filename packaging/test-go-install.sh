#!/usr/bin/env bash
# Checks "go install ...@TAG" of the last commit, fetched from a local git URL.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
tag=v0.999.0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git init -q --bare "$work/repo"
git -C "$work/repo" fetch -q --update-shallow "$PWD" HEAD:refs/heads/main
git -C "$work/repo" tag $tag main

# A module cache of its own keeps the made-up tag out of the real one, which serves
# the dependencies that it has verified.
proxy=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
(
	cd "$work"
	GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
		GIT_ALLOW_PROTOCOL=file GONOPROXY=$module GOPROXY=$proxy GOSUMDB=off GOMODCACHE=$work/modules GOBIN=$work/bin CGO_ENABLED=0 \
		go install -trimpath -modcacherw "$module/examples/allot@$tag" 2>&1 | { grep -v '^go: downloading' || true; }
)
packaging/smoke.sh "$work/bin/allot" $tag
