.PHONY: bench-server

# docs/operator.md has the methods.
bench-server:
	go test -run '^$$' -bench Submit -benchtime 20x ./examples/allot/internal/servertest
	go test -run '^$$' -bench Scale -benchtime 1x ./examples/allot/internal/servertest
