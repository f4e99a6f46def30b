#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: an error reply under krb5i carries no byte of an earlier reply
# pairs: rs-rs
# proof: server
# kernel: stock
#
# sunrpc reserves eight bytes for a protected body, and sends them unwritten with an error. The
# debug kernel does not clear new pages, so there they are not zero with any transport.

# One thread, so that each reply follows the last in the same pages.
prepare() {
	modprobe rpcsec_gss_krb5
	rpc.nfsd 1
	ln -s "$(printf 'symlink!%.0s' {1..500})" "$EXPORT/link"
	echo "$1" >/proc/net/rpc/auth.rpcsec.context/channel
}

forget_context() {
	echo 1 >/proc/net/rpc/auth.rpcsec.context/flush
}

server prepare "$(python3 "$SELFTESTS/server/reply_leak.py" context)"
python3 "$SELFTESTS/server/reply_leak.py" "$SERVER" >replies
server forget_context
sort replies | uniq -c
expect 'error replies' "$(wc -l <replies)" = 24
expect 'those with bytes that are not zero' "$(grep -cv ' 0\{16\}$' replies || true)" = 0
