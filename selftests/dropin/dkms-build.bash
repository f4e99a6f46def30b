# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The part of dkms.sh that runs in the lab's root. It leaves the module that DKMS built in $1.

. selftests/lib/assert.sh
strict
# shellcheck source=selftests/dropin/dkms.bash
. selftests/dropin/dkms.bash

installed() {
	expect_match status "$(dkms status rpcrdma_rs -k "$release")" ': installed'
	expect_match vermagic "$(modinfo -k "$release" -F vermagic rpcrdma_rs)" "^${release//+/\\+} "
	expect signer "$(modinfo -k "$release" -F signer rpcrdma_rs)" = 'DKMS module signing key'
}

scratch_root
start=$SECONDS
install_package
# Only a failed build leaves this.
tail -n 40 /var/lib/dkms/rpcrdma_rs/*/build/make.log 2>/dev/null || true
installed
echo "first build: $((SECONDS - start)) s; kept: $(du -sm "/var/cache/rpcrdma_rs/$release")"
xzcat -f "$(modinfo -k "$release" -n rpcrdma_rs)" >"$1"

# The metadata is kept, so the next build does without the source.
rm "/usr/src/linux-source-$SERIES.tar.xz"
module=$(dkms status rpcrdma_rs | cut -d, -f1)
dkms unbuild "$module" -k "$release"
keeps_c
start=$SECONDS
dkms install "$module" -k "$release"
installed
echo "second build: $((SECONDS - start)) s"

dpkg --remove rpcrdma-rs-dkms
keeps_c
refuse test -e /var/cache/rpcrdma_rs
