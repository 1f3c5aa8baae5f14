.PHONY: bench-peers

# Placement, victim search and fair-share order beside Kueue's, for benchstat.
# The tests run first: they check both sides' answers.
PEERS_COUNT ?= 5
bench-peers:
	@cd bench && go test ./peers -vet=off -bench . -benchmem -count $(PEERS_COUNT) -timeout 15m
