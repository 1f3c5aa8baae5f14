# Release archives and packages, in dist/. PLATFORMS and VERSION may be set.

.PHONY: dist test-dist
TOOLS += tools-dist
NFPM_VERSION := v2.48.0

tools-dist:
	@command -v nfpm >/dev/null || GOBIN=$(TOOLS_DIR)/bin go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	@command -v rpm >/dev/null && command -v groff >/dev/null || { $(call apt,rpm groff-base); }

dist:
	@command -v nfpm >/dev/null || $(MAKE) --no-print-directory tools-dist
	@packaging/dist.sh

# Installs the deb on this machine and purges it again, so run it where that is
# harmless. It refuses if allot is installed already.
test-dist: tools-dist dist
	@packaging/test-go-install.sh
	@SUDO=$(SUDO) packaging/test-packages.sh
