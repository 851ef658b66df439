#!/bin/sh
# Installs or upgrades manifestd from the unpacked tarball, and starts it. An existing configuration stays.
# PREFIX (default /usr/local) says where. With DESTDIR, the files are only staged there.
set -eu
prefix=${PREFIX:-/usr/local}
root=${DESTDIR:-}
mark='# install.sh replaces this file. Make changes with: systemctl edit'

die() {
    echo "install.sh: $*" >&2
    exit 2
}

[ $# = 0 ] || die "takes no arguments; set PREFIX or DESTDIR"
case $prefix in [!/]* | *[!A-Za-z0-9/._+-]*) die "PREFIX must be an absolute path of letters, digits and ._+-" ;; esac
prefix=${prefix%/}
case $root in '' | /*) ;; *) root=$PWD/$root ;; esac
[ -n "$root" ] || [ "$(id -u)" = 0 ] || die "run this as root"
cd "$(dirname "$0")"
[ -x bin/manifestd ] || die "run the install.sh of a tarball that packaging/build has made"
umask 022
{ mkdir -p "$root$prefix/bin" && [ -w "$root$prefix/bin" ]; } ||
    die "cannot write to $root$prefix; choose another place, as in: PREFIX=/opt/manifestd $0"

# systemd reads its units before /usr/local or /opt is mounted, where these are file systems of their own.
[ "$prefix" = /usr ] && units=/usr/lib/systemd/system || units=/etc/systemd/system
# Where earlier releases had the unit.
former=$root$prefix/lib/systemd/system/manifestd.service
[ ! -e "$root$prefix/lib/manifestd/uninstall.sh" ] && first=yes || first=no

# Under another name first, so that a running agent never finds half a program.
put() {
    install -D -m "$1" "$2" "$3.new"
    mv -f "$3.new" "$3"
}

# Whether the operator has masked this unit, or written all of it.
is_overridden() {
    [ "$(readlink "$1")" = /dev/null ] || { [ -f "$1" ] && [ ! -L "$1" ] && ! grep -qF "$mark" "$1"; }
}

with_prefix() {
    sed "s|/usr/bin/manifestd|$prefix/bin/manifestd|" "$1"
}

find bin lib share -path lib/systemd/system -prune -o -type f -print | while read -r file; do
    [ -x "$file" ] && mode=755 || mode=644
    put "$mode" "$file" "$root$prefix/$file"
done
put 755 uninstall.sh "$root$prefix/lib/manifestd/uninstall.sh"
with_prefix lib/manifestd/greenboot-check.sh | put 755 /dev/stdin "$root$prefix/lib/manifestd/greenboot-check.sh"
for tool in helm kustomize; do
    [ -e lib/manifestd/$tool ] || rm -f "$root$prefix/lib/manifestd/$tool"
done
for file in lib/systemd/system/*; do
    unit=$root$units/${file##*/}
    if [ "$prefix" = /usr ]; then
        put 644 "$file" "$unit"
    elif is_overridden "$unit"; then
        echo "Kept your own $unit. The packaged one is $PWD/$file."
    else
        { echo "$mark ${file##*/}" && with_prefix "$file"; } | put 644 /dev/stdin "$unit"
    fi
done
if [ "$prefix" != /usr ] && [ -e "$former" ]; then
    find "$root/etc/systemd/system" -lname "${former#"$root"}" -exec ln -sfn "$units/manifestd.service" {} \;
    rm "$former"
fi
# Its variables can hold secrets, as can the manifests.
[ -e "$root/etc/manifestd/config.yaml" ] || put 600 config.yaml "$root/etc/manifestd/config.yaml"
[ -z "$root" ] || exit 0

mkdir -p /var/lib/manifestd
for folder in /var/lib/manifestd/manifests /var/lib/manifestd/static; do
    [ -e $folder ] || [ -L $folder ] || mkdir -m 700 $folder
done
if [ ! -d /run/systemd/system ]; then
    echo "Installed. systemd is not running; start the agent with: $prefix/bin/manifestd run"
elif [ "$first" = yes ]; then
    systemctl enable --quiet manifestd.service
    systemctl restart manifestd.service
    echo "Installed and started. Drop manifests into /var/lib/manifestd/manifests, then run: $prefix/bin/manifestd status"
else
    systemctl daemon-reload
    systemctl try-restart manifestd.service
    echo "Upgraded."
fi
