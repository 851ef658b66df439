#!/bin/sh
# Stops manifestd and removes what install.sh installed. The cluster and the manifests stay as they are.
# With --purge, the configuration and the state go too.
set -eu

die() {
    echo "uninstall.sh: $*" >&2
    exit 2
}

case $* in '' | --purge) ;; *) die "the only option is --purge" ;; esac
[ "$(id -u)" = 0 ] || die "run this as root"
# The installed copy knows its prefix from where it is.
here=$(cd "$(dirname "$0")" && pwd)
case $here in */lib/manifestd) prefix=${here%/lib/manifestd} ;; *) prefix=${PREFIX:-/usr/local} ;; esac
[ -e "$prefix/lib/manifestd/uninstall.sh" ] || die "install.sh has installed nothing under $prefix; set PREFIX"

[ ! -d /run/systemd/system ] || systemctl disable --quiet --now manifestd.service
cd "$prefix"
rm -rf bin/manifestd lib/manifestd lib/systemd/system/manifestd.service share/doc/manifestd \
    share/man/man1/manifestd.1.gz share/bash-completion/completions/manifestd \
    share/zsh/site-functions/_manifestd share/fish/vendor_completions.d/manifestd.fish
[ ! -d /run/systemd/system ] || systemctl daemon-reload
if [ "$*" = --purge ]; then
    rm -rf /etc/manifestd/config.yaml /var/lib/manifestd/state
    rmdir /etc/manifestd 2>/dev/null || true
fi
echo "Removed. The cluster and the manifests are as they were."
