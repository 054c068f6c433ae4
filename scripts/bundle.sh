#!/usr/bin/env bash
# scripts/bundle.sh FILE.tar.xz: packs the built Brasa with its libraries, for a Linux host that has only a GPU driver.
# There, `brasa/brasa check` needs nothing else.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/common.sh"

[[ $# == 1 ]] || fail "usage: scripts/bundle.sh FILE.tar.xz"
program=$root/build/release/brasa
[[ -x $program ]] || fail "there is no build yet: run ./run --version first"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/brasa/lib"
cp "$program" "$work/brasa/lib/"
cp "$root/LICENSE" "$work/brasa/"
ldd "$program" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | grep -F "$root/.env/" | xargs -d '\n' cp -L -t "$work/brasa/lib"
# The test tools bring a Vulkan loader. It serves only where the host has none.
if [[ -e $root/.env/lib/libvulkan.so.1 ]]; then
  mkdir "$work/brasa/loader"
  cp -L "$root/.env/lib/libvulkan.so.1" "$work/brasa/loader/"
fi
cat >"$work/brasa/brasa" <<'END'
#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
/sbin/ldconfig -p | grep -q libvulkan.so.1 || libraries=$libraries:$here/loader
LD_LIBRARY_PATH=$libraries exec "$here/lib/brasa" "$@"
END
chmod +x "$work/brasa/brasa"
tar -C "$work" -caf "$1" brasa
