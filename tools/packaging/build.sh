#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: build.sh module RELEASE <rpcrdma_rs.ko
#        build.sh dkms
# Leaves a Debian package in build/. Runs at the top of the checkout.
set -euo pipefail
umask 022
here=tools/packaging
version=$(sed -n 's/^version = "\(.*\)"/\1/p' tools/Cargo.toml)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# script NAME: a maintainer script, from swap.sh and the input.
script() {
	cat "$here/swap.sh" - | install -D /dev/stdin "$stage/DEBIAN/$1"
}

# pack NAME ARCHITECTURE SUMMARY: the input holds the control fields that name other packages.
pack() {
	local package=build/$1_${version}_$2.deb size
	# Named after the package, so that those for several kernels can be installed together.
	install -Dm644 "$here/modprobe.conf" "$stage/usr/lib/modprobe.d/$1.conf"
	install -Dm644 -t "$stage/usr/share/doc/$1" Documentation/*.md
	install -m644 "$here/copyright" "$stage/usr/share/doc/$1/"
	size=$(du -sk "$stage/usr" | cut -f1)
	(cd "$stage" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
	cat >"$stage/DEBIAN/control" <<-EOF
		Package: $1
		Source: rpcrdma-rs
		Version: $version
		Architecture: $2
		Maintainer: rpcrdma_rs maintainers <root@localhost>
		Installed-Size: $size
		Section: kernel
		Priority: optional
		$(cat)
		Description: RPC-over-RDMA transport in Rust ($3)
		 rpcrdma_rs carries NFS over RDMA, as client and as server, in place of the
		 kernel's rpcrdma module. A kernel for which it is not built keeps that one.
	EOF
	chmod 755 "$stage"
	mkdir -p build
	dpkg-deb --root-owner-group --build "$stage" "$package" >/dev/null
	echo "$package"
}

module_package() {
	local release=$1 module=$stage/usr/lib/modules/$1/updates/rpcrdma_rs.ko built_for
	install -Dm644 /dev/stdin "$module"
	built_for=$(modinfo -F vermagic "$module")
	if [[ ${built_for%% *} != "$release" ]]; then
		echo "the module was built for ${built_for%% *}, not for $release" >&2
		exit 1
	fi
	strip --strip-debug "$module"
	script postinst <<-EOF

		if [ "\$1" = configure ]; then
			depmod -a $release
			take_over
		fi
	EOF
	script postrm <<-EOF

		if [ "\$1" = remove ]; then
			[ ! -e /lib/modules/$release/modules.order ] || depmod -a $release
			give_back
		fi
	EOF
	pack "rpcrdma-rs-modules-$release" "$(dpkg --print-architecture)" "for Linux $release" <<-EOF
		Depends: kmod, procps, linux-modules-$release
		Suggests: rpcrdma-tools
		Provides: rpcrdma-rs-modules
	EOF
}

dkms_package() {
	local source=$stage/usr/src/rpcrdma_rs-$version
	mkdir -p "$source"
	find . \( -path ./build -o -path ./tools -o -path ./selftests -o -name '.?*' \) -prune -o \
		\( -name Kbuild -o -name '*.rs' -o -name '*.[ch]' -o -name bindgen_parameters \) -print0 |
		xargs -0 cp --parents --no-preserve=mode -t "$source"
	install -Dm644 tools/Cargo.toml "$source/tools/Cargo.toml"
	sed "s/@VERSION@/$version/" "$here/dkms.conf" >"$source/dkms.conf"
	install "$here/dkms-build.sh" "$source/"
	script postinst <<-EOF

		if [ "\$1" = configure ]; then
			/usr/lib/dkms/common.postinst rpcrdma_rs $version /usr/share/rpcrdma-rs-dkms "" "\${2:-}"
			# DKMS keeps the reason for a skipped build to its log.
			grep -s '^rpcrdma_rs: ' /var/lib/dkms/rpcrdma_rs/$version/build/make.log || true
			take_over
		fi
	EOF
	script prerm <<-EOF

		if [ "\$1" != failed-upgrade ] && [ -n "\$(dkms status rpcrdma_rs/$version)" ]; then
			dkms remove rpcrdma_rs/$version --all
		fi
	EOF
	script postrm <<-'EOF'

		if [ "$1" = remove ]; then
			rm -rf /var/cache/rpcrdma_rs
			give_back
		fi
	EOF
	pack rpcrdma-rs-dkms all 'DKMS source' <<-EOF
		Depends: dkms (>= 3.2), kmod, procps, rustc, rust-src, bindgen, libclang-dev, bc, bison, flex,
		 libc6-dev, libdw-dev, libelf-dev, libssl-dev, pahole, python3, xz-utils
		Suggests: linux-source, rpcrdma-tools
		Conflicts: rpcrdma-rs-modules
	EOF
}

case ${1:-}/$# in
module/2) module_package "$2" ;;
dkms/1) dkms_package ;;
*)
	echo "usage: $0 module RELEASE <rpcrdma_rs.ko, or $0 dkms" >&2
	exit 2
	;;
esac
