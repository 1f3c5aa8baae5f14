#!/bin/sh
set -e

# The state in /var/lib, and the account that owns it, stay even after a purge.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
