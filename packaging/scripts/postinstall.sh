#!/bin/sh
set -e

if ! getent passwd allot >/dev/null; then
	if command -v systemd-sysusers >/dev/null; then
		systemd-sysusers /usr/lib/sysusers.d/allot.conf
	else
		useradd --system --user-group --no-create-home --home-dir /var/lib/allot --shell /usr/sbin/nologin allot
	fi
fi

# An upgrade restarts only what was running. Jobs outlive both services.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart allot-server.service allot-agent.service || true
fi
