#!/usr/bin/env bash
# Checks that an installed binary simulates and serves, away from any checkout.
# Usage: smoke.sh /path/to/allot VERSION
set -euo pipefail
allot=$1 version=$2

work=$(mktemp -d)
dev=
trap 'if [ -n "$dev" ]; then kill "$dev"; wait "$dev" || true; fi; rm -rf "$work"' EXIT
trap 'echo "smoke.sh: line $LINENO failed for $allot" >&2' ERR
cd "$work"
unset ALLOT_ADDR ALLOT_TOKEN
export XDG_STATE_HOME=$work

[[ $("$allot" version) == "allot $version "* ]]

"$allot" sim --nodes 4 --until 2d --report report.html >/dev/null
grep -q '<svg' report.html

"$allot" dev --listen 127.0.0.1:0 --gpus 2 >dev.log &
dev=$!
until grep -q Dashboard dev.log; do
	kill -0 "$dev"
	sleep 0.2
done
# shellcheck disable=SC2016 # The job's shell expands it.
"$allot" submit --gpus 2 --wait -- sh -c 'echo GPUs $CUDA_VISIBLE_DEVICES' >id 2>output
grep -qx 'GPUs 0,1' output
curl -fsS --noproxy '*' "$(cat allot/dev/addr)/" >page
grep -q '<title>allot</title>' page

echo "ok: $allot $version simulates and serves"
