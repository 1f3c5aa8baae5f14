# The dashboard's tests drive Chromium.

TOOLS += tools-chromium

tools-chromium:
	@command -v chromium >/dev/null || $(call apt,chromium fonts-dejavu-core)
