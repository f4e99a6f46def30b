#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: krb5, krb5i and krb5p carry data; so does a READ that is a context's first call
# cases: 4.2 3
# timeout: 300
# slow: yes

# shellcheck source=selftests/dropin/kerberos.bash
. "$SELFTESTS/dropin/kerberos.bash"

forget_contexts() {
	echo 1 >/proc/net/rpc/auth.rpcsec.context/flush
}

# read_on_new_context DESCRIPTOR: one direct READ, on a context made for it. Prints the reply's
# length.
read_on_new_context() {
	local events
	server forget_contexts
	trace_start rpcgss:rpcgss_context sunrpc:rpc_stats_latency sunrpc:rpc_xdr_recvfrom
	dd bs=1M count=1 iflag=direct status=none <&"$1" | cmp - data >&2
	events=$(trace_stop | sed -n '/rpcgss_context:/,$p')
	expect_match 'first call on the context' "$(grep -m1 rpc_stats_latency: <<<"$events")" ' READ ' >&2
	sed -n '/rpc_xdr_recvfrom:/ { s/.*len=//p; q }' <<<"$events"
}

kerberos_start
random_file data $(((1 << 20) - 5))
cp data "$SHARE/data"
server install -m644 "$SHARE/data" "$EXPORT/data"

for flavour in krb5 krb5i krb5p; do
	start_gssd $long
	mount_nfs "$CASE" "sec=$flavour,actimeo=600"
	expect_match flavour "$(grep " $MNT " /proc/mounts)" "sec=$flavour,"
	round_trip 3001
	round_trip 1100003

	# sunrpc sizes reply headers by a mount's first context. With a shorter checksum on a later
	# one, it must not shift the data that RDMA has placed.
	exec 7<"$MNT/data" 8<"$MNT/data"
	length=$(read_on_new_context 7)
	start_gssd $short
	expect "$flavour: the second reply's length" "$(read_on_new_context 8)" -lt "$length"
	exec 7<&- 8<&-

	# RFC 8166, 8.2.2.3: a protected payload is never moved on its own.
	if [[ $flavour == krb5 ]]; then
		# sunrpc does not initialise the flag that marks a payload as protected. The debug kernel
		# does not clear what it allocates, so there krb5 may have it too.
		[[ $KERNEL == debug ]] || expect 'Write segments' "$(xprt_stat write_segments)" -gt 0
	else
		expect 'Write segments' "$(xprt_stat write_segments)" = 0
		expect 'long calls' "$(xprt_stat nomsg_calls)" -gt 0
	fi
	expect connects "$(xprt_stat connects)" = 1
	umount_nfs
done
rm "$SHARE"/{krb5.conf,data,*.keytab}
