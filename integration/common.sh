# shellcheck shell=bash
# Sourced by the project's scripts. Moves to the root of the checkout and sets $target.
set -euo pipefail

# --help prints the comment at the top of the script.
case ${1:-} in -h | --help)
    sed -n '/^# shellcheck/q; 2,$s/^# \{0,1\}//p' "$0"
    exit
    ;;
esac

cd "$(dirname "${BASH_SOURCE[0]}")/.."

die() {
    echo "${0##*/}: $*" >&2
    exit 2
}

command -v cargo >/dev/null || die "cargo is missing: install Rust from https://rustup.rs"
# shellcheck disable=SC2034
target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
