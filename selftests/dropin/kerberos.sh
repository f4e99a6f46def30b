#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: krb5, krb5i and krb5p carry data; so does a READ that is a context's first call
# cases: 4.2 3
# timeout: 300

# A checksum of the second is 12 bytes shorter.
long=aes256-cts-hmac-sha384-192 short=aes128-cts-hmac-sha1-96

kerberos_environment() {
	export KRB5_CONFIG=$SHARE/krb5.conf KRB5_KDC_PROFILE=$SHARE/krb5.conf
	export KRB5_KTNAME=$SHARE/$ROLE.keytab KRB5RCACHETYPE=none
}

start_realm() {
	local host
	kerberos_environment
	kdb5_util create -s -P "$SRANDOM" >/dev/null
	for host in client server; do
		printf '%s\n' "addprinc -randkey nfs/$host" "ktadd -k $SHARE/$host.keytab nfs/$host"
	done | kadmin.local >/dev/null
	krb5kdc
	rpc.svcgssd -p nfs/server@LAB.TEST
	rpc.idmapd -S
	exportfs -o sec=krb5:krb5i:krb5p,rw,insecure,no_subtree_check,fsid=0 "*:$EXPORT"
}

# start_gssd ENCTYPE: new contexts have keys of that type.
start_gssd() {
	if [[ -n ${gssd:-} ]]; then
		kill "$gssd"
		wait "$gssd" || true
	fi
	mkdir -p /etc/nfs.conf.d
	printf '[gssd]\nallowed-enctypes=%s\n' "$1" >/etc/nfs.conf.d/enctypes.conf
	rpc.gssd -f -M -k "$KRB5_KTNAME" 7<&- 8<&- &
	gssd=$!
	wait_until 20 gssd_listens
	rm /etc/nfs.conf.d/enctypes.conf
}

gssd_listens() {
	[[ $(ls -l "/proc/$gssd/fd") == *clntXX/gssd* ]]
}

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

cat >"$SHARE/krb5.conf" <<-EOF
	[libdefaults]
	default_realm = LAB.TEST
	dns_canonicalize_hostname = false
	qualify_shortname = ""
	rdns = false
	[realms]
	LAB.TEST = {
	kdc = $SERVER
	database_name = /tmp/server/principals
	key_stash_file = /tmp/server/stash
	supported_enctypes = $long:normal $short:normal
	}
EOF
kerberos_environment
modprobe rpcsec_gss_krb5 &
server modprobe rpcsec_gss_krb5
wait $!
server start_realm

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
