# The .deb and the .rpm. scripts/dist runs nfpm in the tree that it has staged.
name: dewar
arch: ${ARCH}
platform: linux
version: ${VERSION}
version_schema: none
release: 1
section: admin
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |-
  Mesos executor with an embedded resource monitor
  Dewar runs Thermos tasks under Apache Mesos and measures their use of CPU,
  memory, disk and GPUs. It replaces the executor and observer of Apache Aurora.

contents:
  - {src: bin/dewar, dst: /usr/bin/dewar}
  - {src: ../../bin/dewar, dst: /usr/lib/dewar/thermos_executor, type: symlink}
  - {src: lib/dewar/thermos_launcher, dst: /usr/lib/dewar/thermos_launcher}
  - {src: lib/systemd/system/dewar-observer.service, dst: /usr/lib/systemd/system/dewar-observer.service}
  - {src: share/doc/dewar/dewar-observer.default, dst: /etc/default/dewar-observer, type: config|noreplace}
  - {src: share/doc/dewar, dst: /usr/share/doc/dewar, type: tree}
  - {src: share/man/man1/*.gz, dst: /usr/share/man/man1/}
  - {src: share/bash-completion/completions/dewar, dst: /usr/share/bash-completion/completions/dewar}
  - {src: share/fish/vendor_completions.d/dewar.fish, dst: /usr/share/fish/vendor_completions.d/dewar.fish}
  - {src: share/zsh/site-functions/_dewar, dst: /usr/share/zsh/vendor-completions/_dewar, packager: deb}
  - {src: share/zsh/site-functions/_dewar, dst: /usr/share/zsh/site-functions/_dewar, packager: rpm}
  - {src: share/doc/dewar/LICENSE, dst: /usr/share/doc/dewar/copyright, packager: deb}
  - {dst: /usr/lib/dewar, type: dir}

scripts:
  postinstall: ../postinstall
  preremove: ../preremove

overrides:
  rpm:
    depends: [bash] # a Thermos process is a bash command; Debian always has it
rpm:
  buildhost: localhost
