#!/usr/bin/env bash
# Builds an archive for each platform, and a deb and an rpm for each Linux one.
set -euo pipefail
cd "$(dirname "$0")/.."

platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
# An untagged build sorts before every release.
untagged=v0.0.0-dev.$(TZ=UTC git log -1 --format=%cd.g%h --date=format-local:%Y%m%d%H%M%S)
VERSION=${VERSION:-$(git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || echo "$untagged")}
VERSION=${VERSION#v}
export SOURCE_DATE_EPOCH VERSION CGO_ENABLED=0

stage=dist/stage
rm -rf dist
mkdir -p $stage/{man,completions}

build() {
	go build -trimpath -o $stage/allot \
		-ldflags "-s -w -X $(go list -m)/examples/allot/internal/aboutcmd.release=v$VERSION" ./examples/allot
}

# This machine's own build writes the pages and completions.
build
$stage/allot man $stage/man
gzip -9n $stage/man/*
$stage/allot completion bash >$stage/completions/allot.bash
$stage/allot completion zsh >$stage/completions/_allot
$stage/allot completion fish >$stage/completions/allot.fish
cp -R LICENSE README.md docs $stage/
mkdir $stage/packaging
cp -R packaging/{systemd,etc} $stage/packaging/

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	name=allot_${VERSION}_${os}_$arch
	echo "== $name"
	GOOS=$os GOARCH=$arch build
	cp -R $stage "dist/$name"
	tar -C dist --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" | gzip -n >"dist/$name.tar.gz"
	rm -r "dist/$name"
	if [ "$os" = linux ]; then
		for format in deb rpm; do
			ARCH=$arch nfpm package --config packaging/nfpm.yaml --packager $format --target "dist/$name.$format" >/dev/null
		done
	fi
done

rm -r $stage
(cd dist && sha256sum allot_* >SHA256SUMS && ls)
