#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a delegation is recalled at once after the client has left a connection without a word
# pairs: rs-rs c-rs
# slow: yes

requests() {
	server debugfs_value connections work_requests
}

probed_since() {
	(($(requests) >= $1 + 2))
}

# is_quiet WHAT
is_quiet() {
	local before
	sleep 1
	before=$(requests)
	sleep 2.5
	expect "work requests $1" "$(requests)" = "$before"
}

# The client learns from any reply that its callbacks have no connection.
is_bound() {
	mkdir "$MNT/$SRANDOM"
	server debugfs_is connections callbacks 1 && server callbacks_are_up
}

default=$(server sysctl_get svc_rdma/keepalive_ms)
server sysctl_set svc_rdma/keepalive_ms 500
mount_nfs 3
is_quiet 'without callbacks'
umount_nfs

mount_nfs 4.2
# shellcheck disable=SC2016
server_sh 'echo old >"$EXPORT/file"'
wait_until 20 is_bound
exec {held}<"$MNT/file"
expect_match state "$(server client_states)" 'type: deleg'
sleep 1
calls=$(server svc_counter recv)
wait_until 10 probed_since "$(requests)"
expect 'calls while probed' "$(server svc_counter recv)" = "$calls"
expect connects "$(xprt_stat connects)" = 1
server sysctl_set svc_rdma/keepalive_ms "$default"
is_quiet 'by default'

echo "the client's disconnect request is lost"
mkdir "$MNT/before"
# The opcode of a datagram, and the connection manager's attribute.
server nft 'table inet mute { chain input { type filter hook input priority 0;
	udp dport 4791 @th,64,8 0x64 @th,352,16 0x15 drop; }; }'
if [[ $CLIENT_MODULE == rs ]]; then
	echo 'and its next connection is from another address'
	ip address add 198.18.0.11/24 dev eth0
	ip route add "$SERVER" dev eth0 src 198.18.0.11
	disconnect
	mkdir "$MNT/after"
	wait_until 2 server has_connections 1
else
	# It would wait a minute and a half for the answer. Any new connection from its address will do.
	rdma_objects qp | sed -n 's/.* lqpn \([0-9]*\) .*type RC.*/\1/p' >number
	nft "table inet gone { chain input { type filter hook input priority 0;
		udp dport 4791 @th,104,24 $(<number) drop; }; }"
	mount_nfs 3 '' "$MNT.other"
	wait_until 20 server has_connections 1
	umount_nfs "$MNT.other"
	nft delete table inet gone
fi
server nft delete table inet mute
wait_until 20 is_bound

trace_start nfs4:nfs4_cb_recall
# shellcheck disable=SC2016
server_sh 'echo new | timeout $((30 * SLOW)) tee "$EXPORT/file"'
expect_match callback "$(trace_stop)" 'nfs4_cb_recall: error=0'
exec {held}<&-
expect content "$(<"$MNT/file")" = new
