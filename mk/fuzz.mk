.PHONY: fuzz

# Runs the fuzz targets one after another, and goes on after a failure.
# Optional: FUZZTIME=3m, FUZZFLAGS=-parallel=1, and IN=topology for one directory.
fuzz:
	@failed=; for found in $$(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9]+' $(or $(IN),.) | sed 's/:func /:/' | sort); do \
		echo "== $$found"; \
		go test -C $$(dirname $$found) -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(or $(FUZZTIME),3m) \
			-fuzzminimizetime 10x $(FUZZFLAGS) || failed="$$failed $$found"; \
	done; test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }
