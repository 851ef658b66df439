#!/bin/sh
# Installs or upgrades manifestd from the unpacked tarball, and starts it. An existing configuration stays.
# PREFIX (default /usr/local) says where. With DESTDIR, the files are only staged there.
set -eu
prefix=${PREFIX:-/usr/local}
root=${DESTDIR:-}
unit=lib/systemd/system/manifestd.service

die() {
    echo "install.sh: $*" >&2
    exit 2
}

[ $# = 0 ] || die "takes no arguments; set PREFIX or DESTDIR"
case $prefix in [!/]* | *[!A-Za-z0-9/._+-]*) die "PREFIX must be an absolute path of letters, digits and ._+-" ;; esac
case $root in '' | /*) ;; *) root=$PWD/$root ;; esac
[ -n "$root" ] || [ "$(id -u)" = 0 ] || die "run this as root"
cd "$(dirname "$0")"
[ -x bin/manifestd ] || die "run the install.sh of a tarball that packaging/build has made"
[ ! -e "$root$prefix/$unit" ] && first=yes || first=no

# Under another name first, so that a running agent never finds half a program.
put() {
    install -D -m "$1" "$2" "$3.new"
    mv -f "$3.new" "$3"
}

umask 022
find bin lib share -type f | while read -r file; do
    [ -x "$file" ] && mode=755 || mode=644
    put "$mode" "$file" "$root$prefix/$file"
done
put 755 uninstall.sh "$root$prefix/lib/manifestd/uninstall.sh"
[ -e lib/manifestd/helm ] || rm -f "$root$prefix/lib/manifestd/helm"
sed -i "s|=/usr/bin/manifestd|=$prefix/bin/manifestd|" "$root$prefix/$unit"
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
    # By path, which also links a unit that is outside systemd's folders.
    systemctl enable --quiet "$prefix/$unit"
    systemctl restart manifestd.service
    echo "Installed and started. Drop manifests into /var/lib/manifestd/manifests, then run: manifestd status"
else
    systemctl daemon-reload
    systemctl try-restart manifestd.service
    echo "Upgraded."
fi
