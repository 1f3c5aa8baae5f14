# Prints the figures of docs/policy.md: the built-in month beside the two
# baselines, at its usual load, overloaded, and on a small cluster.
SIM_SEED ?= 1

.PHONY: policy-figures
policy-figures:
	@set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	go build -o "$$dir/allot" ./examples/allot; \
	for flags in '' '--load 1.6' '--nodes 11'; do \
		echo '$$' allot sim --compare --estimates --seed $(SIM_SEED) $$flags; \
		"$$dir/allot" sim --compare --estimates --seed $(SIM_SEED) $$flags >"$$dir/out"; \
		sed -e '1,2d' -e '/^Wait, 9 in 10/,/^and can get more/d' "$$dir/out" | cat -s; echo; \
	done
