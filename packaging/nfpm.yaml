# The deb and the rpm. dist.sh fills dist/stage, and sets the variables.
name: allot
version: ${VERSION}
arch: ${ARCH}
platform: linux
section: admin
priority: optional
maintainer: The allot authors
homepage: https://github.com/allot-sched/allot
license: Apache-2.0
description: |
  GPU cluster scheduler with time budgets and topology
  One binary holds the server, the node agent, the command line, the dashboard
  and the simulator. No service is enabled on installation.
umask: 0o022
rpm:
  buildhost: localhost
contents:
  - {src: dist/stage/allot, dst: /usr/bin/allot}
  - {src: packaging/systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: packaging/systemd/allot.sysusers.conf, dst: /usr/lib/sysusers.d/allot.conf}
  - {dst: /etc/allot, type: dir}
  - {src: packaging/etc/*, dst: /etc/allot/, type: "config|noreplace"}
  - {src: dist/stage/man/*, dst: /usr/share/man/man1/}
  - {src: dist/stage/completions/allot.bash, dst: /usr/share/bash-completion/completions/allot}
  - {src: dist/stage/completions/_allot, dst: /usr/share/zsh/vendor-completions/_allot, packager: deb}
  - {src: dist/stage/completions/_allot, dst: /usr/share/zsh/site-functions/_allot, packager: rpm}
  - {src: dist/stage/completions/allot.fish, dst: /usr/share/fish/vendor_completions.d/allot.fish}
  - {src: LICENSE, dst: /usr/share/doc/allot/copyright}
  - {src: README.md, dst: /usr/share/doc/allot/README.md}
  - {src: docs, dst: /usr/share/doc/allot/docs, type: tree}
scripts:
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh
