TOOLS += tools-sources

# The test of topology/metadata asks a pretend service through the real pdsh and curl.
tools-sources:
	@$(call apt,pdsh curl)
