#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: build.sh module RELEASE <rpcrdma_rs.ko
#        build.sh dkms
#        build.sh tools BINARIES
# Leaves a Debian package in build/. Runs at the top of the checkout.
set -euo pipefail
umask 022
here=tools/packaging
version=$(sed -n 's/^version = "\(.*\)"/\1/p' tools/Cargo.toml)
maintainer='rpcrdma_rs maintainers <root@localhost>'
native=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/stage
mkdir -p "$stage/DEBIAN"

# script NAME: a maintainer script, from swap.sh and the input.
script() {
	cat "$here/swap.sh" - | install /dev/stdin "$stage/DEBIAN/$1"
}

# documents NAME FILE...: fills the package's folder of documents, which $doc then names.
documents() {
	doc=$stage/usr/share/doc/$1
	install -Dm644 -t "$doc" "$here/copyright" "${@:2}"
}

# pack NAME ARCHITECTURE: packs the stage. The input holds the package's own control fields.
pack() {
	local package=build/$1_${version}_$2.deb
	(cd "$stage" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
	cat >"$stage/DEBIAN/control" <<-EOF
		Package: $1
		Version: $version
		Architecture: $2
		Maintainer: $maintainer
		Installed-Size: $(du -sk "$stage/usr" | cut -f1)
		Priority: optional
		$(cat)
	EOF
	mkdir -p build
	dpkg-deb --root-owner-group --build "$stage" "$package" >/dev/null
	echo "$package"
}

# pack_transport NAME ARCHITECTURE SUMMARY: packs the module, in either form. The input holds the
# control fields that name other packages.
pack_transport() {
	# Named after the package, so that those for several kernels can be installed together.
	install -Dm644 "$here/modprobe.conf" "$stage/usr/lib/modprobe.d/$1.conf"
	documents "$1" Documentation/*.md
	pack "$1" "$2" <<-EOF
		Source: rpcrdma-rs
		Section: kernel
		$(cat)
		Description: RPC-over-RDMA transport in Rust ($3)
		 rpcrdma_rs carries NFS over RDMA, as client and as server, in place of the
		 kernel's rpcrdma module. A kernel for which it is not built keeps that one.
	EOF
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
	pack_transport "rpcrdma-rs-modules-$release" "$native" "for Linux $release" <<-EOF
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
	pack_transport rpcrdma-rs-dkms all 'DKMS source' <<-EOF
		Depends: dkms (>= 3.2), kmod, procps, rustc, rust-src, bindgen, libclang-dev, bc, bison, flex,
		 libc6-dev, libdw-dev, libelf-dev, libssl-dev, pahole, python3, xz-utils
		Suggests: linux-source, rpcrdma-tools
		Conflicts: rpcrdma-rs-modules
	EOF
}

tools_package() {
	local binaries=$1 share=$stage/usr/share name libraries
	install -s -D -t "$stage/usr/bin" "$binaries"/{rpcrdma,rcat}
	"$binaries/rpcrdma" manuals "$share"
	"$binaries/rcat" --manuals "$share"
	for name in rpcrdma rcat; do
		mv "$share/bash-completion/completions/$name"{.bash,}
	done

	documents rpcrdma-tools Documentation/{tools,conformance}.md
	cat >"$doc/changelog" <<-EOF
		rpcrdma-tools ($version) unstable; urgency=medium

		  * Version $version.

		 -- $maintainer  $(date -Ru -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")
	EOF
	gzip -9n "$share"/man/man1/* "$doc"/{changelog,*.md}
	cat >>"$doc/copyright" <<-EOF
		Comment: The programs are linked with Rust's standard library and with these crates.
		 Where a crate offers a choice of licence, the MIT licence is taken.
		 .
	EOF
	cargo tree --locked --manifest-path tools/Cargo.toml --package rpcrdma-tools \
		--edges normal,no-proc-macro --prefix none --format '  {p}: {l}' |
		grep -v '(' | sort -u >>"$doc/copyright"

	# dpkg-shlibdeps runs only where there is a debian/control.
	install -D /dev/null "$work/debian/control"
	libraries=$(cd "$work" && dpkg-shlibdeps -O "$stage"/usr/bin/*)
	pack rpcrdma-tools "$native" <<-EOF
		Section: net
		Depends: ${libraries#shlibs:Depends=}, ibverbs-providers, iproute2
		Recommends: nfs-common
		Description: probe, diagnose and test RPC-over-RDMA
		 rpcrdma pings an NFS/RDMA listener, finds why a mount fails, shows this
		 machine's connections, serves a shared log, and tests either end against
		 RFC 8166. rcat is netcat over RDMA.
		 .
		 Both work with rpcrdma_rs and with the kernel's own rpcrdma module.
	EOF
}

case ${1:-}/$# in
module/2) module_package "$2" ;;
dkms/1) dkms_package ;;
tools/2) tools_package "$2" ;;
*)
	echo "usage: $0 module RELEASE <rpcrdma_rs.ko, $0 dkms, or $0 tools BINARIES" >&2
	exit 2
	;;
esac
