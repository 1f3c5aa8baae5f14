#!/bin/sh
set -e

# For a removal, as opposed to an upgrade, dpkg says "remove" and rpm says 0.
if { [ "$1" = remove ] || [ "$1" = 0 ]; } && [ -d /run/systemd/system ]; then
	systemctl disable --now allot-server.service allot-agent.service || true
fi
