#!/usr/bin/env bash
# Checks what dist.sh built. It installs this machine's deb, runs it, and purges it.
set -euo pipefail
cd "$(dirname "$0")/../dist"
trap 'echo "test-packages.sh: line $LINENO failed" >&2' ERR
sudo=${SUDO:-}

if dpkg -s allot >/dev/null 2>&1 || getent passwd allot >/dev/null || [ -e /etc/allot ] || [ -e /usr/bin/allot ]; then
	echo "allot is installed on this machine, and this test would remove it" >&2
	exit 1
fi
work=$(mktemp -d)
trap '$sudo dpkg --purge allot >/dev/null 2>&1; $sudo userdel allot 2>/dev/null || true; rm -rf "$work"' EXIT

sha256sum --check --quiet SHA256SUMS

# Each archive holds a binary for the platform that it is named after.
for archive in *.tar.gz; do
	name=${archive%.tar.gz}
	IFS=_ read -r _ version os arch <<<"$name"
	tar -C "$work" -xzf "$archive"
	go version -m "$work/$name/allot" >"$work/build"
	grep -q "GOOS=$os\$" "$work/build"
	grep -q "GOARCH=$arch\$" "$work/build"
done
for page in "$work/$name"/man/*.gz; do
	[ -z "$(zcat "$page" | groff -man -ww -z -Tutf8 -Kutf8 2>&1)" ]
done

wanted='/usr/bin/allot
/usr/lib/systemd/system/allot-server.service
/usr/lib/systemd/system/allot-agent.service
/usr/share/man/man1/allot-submit.1.gz
/usr/share/bash-completion/completions/allot
/etc/allot/agent.env
/etc/allot/server.env'
# lacks prints the wanted files that are not in its input.
lacks() { grep -vxFf - <(echo "$wanted") || true; }

for package in *.rpm; do
	[ -z "$(rpm --dbpath "$work/rpm" -qlp "$package" | lacks)" ]
done

deb=allot_${version}_linux_$(go env GOHOSTARCH).deb
$sudo dpkg --install "$deb" >/dev/null
[ -z "$(dpkg --listfiles allot | lacks)" ]
getent passwd allot >/dev/null
if command -v systemd-analyze >/dev/null; then
	systemd-analyze verify --man=no /usr/lib/systemd/system/allot-{server,agent}.service
fi
../packaging/smoke.sh /usr/bin/allot "v$version"

# An operator's settings outlast an upgrade and a removal, but not a purge.
echo '# edited' | $sudo tee -a /etc/allot/server.env >/dev/null
$sudo dpkg --install "$deb" >/dev/null
$sudo dpkg --remove allot >/dev/null
[ ! -e /usr/bin/allot ]
grep -q '# edited' /etc/allot/server.env
$sudo dpkg --purge allot >/dev/null
[ ! -e /etc/allot ]

echo "ok: $deb installs, runs and is removed"
