#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: rpcrdma doctor names each broken set-up, and its fix mends it
# pairs: rs-rs c-c
# cases: prompt silent
# needs: tools
# links: 2
# proof: server
# slow: yes

# finds CHECK REGEX ARGUMENT...: that fault is the last line but one. Leaves its fix in $fix.
finds() {
	local status=0 text
	text=$(rpcrdma doctor "${@:3}") || status=$?
	expect_match "$1" "$status $text" "FAULT $1 +[^"$'\n'"]*$2"
	[[ $status == 1 ]] || fail "status $status"
	fix=${text##*$'\n'}
	echo "$fix"
}

# Runs $fix where the doctor says.
mend() {
	case $fix in
	'fix: '*) eval "${fix#*: }" ;;
	'fix, on the server: '*) server_sh "${fix#*: }" ;;
	*) fail "no fix: $fix" ;;
	esac
}

healthy() {
	local text
	text=$(rpcrdma doctor "$@") || fail "$text"
}

# The faults that show only as a timeout.
if [[ $CASE == silent ]]; then
	second=$(address server 1)
	server ip address del "$second/24" dev eth1
	finds route "$second does not answer on eth1" "$second"
	server ip address add "$second/24" dev eth1
	ip neighbour flush dev eth1

	server rdma_del 1
	finds listener 'its link has no RDMA device' -W $((2 * SLOW)) "$second"

	# A switch that drops jumbo frames.
	nft 'add table ip switch; add chain ip switch out { type filter hook output priority 0; }
		add rule ip switch out meta length > 1500 drop'
	finds mtu 'small packets arrive but full-sized ones do not' -W $((2 * SLOW)) "$SERVER"
	mend
	healthy "$SERVER"

	# A server whose MTU is the smaller. Calls reach it, but its replies are too large to leave.
	nft delete table ip switch
	ip link set eth0 mtu 9000
	server ip link set eth0 mtu 1500
	finds mtu 'the server or a switch has a smaller MTU' -W $((2 * SLOW)) "$SERVER"
	mend
	healthy "$SERVER"

	server_sh 'nfsd_stop; rdma_del; nft "add table ip wall
		add chain ip wall in { type filter hook input priority 0; }
		add rule ip wall in udp dport 4791 reject"'
	server sysctl -q net.ipv4.icmp_ratelimit=0
	finds listener 'is up, but refuses RoCE' -W $((2 * SLOW)) "$SERVER"
	server sysctl -q net.ipv4.icmp_ratelimit=1000
	exit
fi

alias=${CLIENT%.*}.3
ip address add "$alias/24" dev eth0
json=$(rpcrdma doctor --json "$SERVER")
echo "$json"
expect "the order of the checks" "$(jq -r '.checks[].check, .fault' <<<"$json" | uniq | xargs)" = \
	"module device limits route mtu listener call export null"
expect_match module "$json" "$(module_live), the (Rust|C) module, is live"
expect_match "the server, by itself" "$(server rpcrdma doctor)" 'nfsd listens for RDMA on port 20049.(ok|note) +secure '
expect "paths from two sources" "$(rpcrdma doctor -s "$CLIENT,$alias" "$SERVER" | grep -c '^ok *listener')" -eq 2
healthy "[$SERVER6]:20049:/"

# As in fstab. The export is the NFSv4 root, so only NFSv3 knows it by its path.
expect_match export "$(rpcrdma doctor "$SERVER:$EXPORT")" "ok +export +$EXPORT is exported to $CLIENT, by NFSv3"
finds export "does not export /mistyped to $CLIENT .*it has $EXPORT" "$SERVER:/mistyped"
server_sh "exportfs -ua; exportfs -o fsid=0 192.0.2.9:$EXPORT"
finds export "exports nothing to $CLIENT" "$SERVER"
server exportfs -r
healthy "$SERVER"

expect_match "root's port" "$(rpcrdma ping -c 1 "$SERVER:$EXPORT")" "GETATTR $EXPORT from port [56][0-9]{2}: status 0"
rpcrdma ping -c 1 --json --noresvport "[$SERVER6]:$EXPORT" | jq -e '.source_port >= 1024 and .getattr_status == 0'

if [[ $CLIENT_MODULE == rs ]]; then
	sysctl_set rdma_slot_table_entries 20
	predicted=$(rpcrdma doctor | sed -n 's/.*rxe0:.*a client has \([0-9]*\) credits.*/\1/p')
	mount_nfs 3
	expect "credits, as predicted" "$(rpcrdma stat --json | jq '.connections[0].max_credits')" = "$predicted"
	umount_nfs
fi

# Link 2 is not set up.
finds route "no route to $(address server 2)" "$(address server 2)"

finds listener "nothing listens for RDMA on $SERVER:20094, but port 20049 answers" "$SERVER:20094"
expect "the fix for a mistyped port" "$fix" = "fix: rpcrdma doctor $SERVER:20049"

ip route add "$SERVER" dev eth0 mtu 1500
finds mtu 'the route has MTU 1500' "$SERVER"
mend
healthy "$SERVER"
ip route del "$SERVER"

rdma_del 1
finds route 'leaves by eth1, which has no RDMA device' "$(address server 1)"
mend
healthy "$(address server 1)"

rdma_del 1
ip link set eth0 down
finds device 'rxe0 port 1 is DOWN: eth0 is down' "$SERVER"
mend
wait_until 10 grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state
finds device 'its management queue pair has failed' "$SERVER"
mend
healthy "$SERVER"

rdma_del
finds device 'there is no RDMA device' "$SERVER"
mend
healthy "$SERVER"

module_unload
finds module 'neither rpcrdma_rs nor rpcrdma is loaded' "$SERVER"
mend
healthy "$SERVER"
module_unload

server prove_server
server_sh 'nfsd_stop; rpc.nfsd 2'
expect_match "nfsd without RDMA" "$(server rpcrdma doctor || true)" 'FAULT listener +nfsd runs here, but has no RDMA listener'

# Without NFSv4.0 the export is asked for in a session.
server_sh 'nfsd_stop; rpc.nfsd -N 4.0 2'
module_load "$CLIENT_MODULE"
finds listener 'nor on the usual port' "$SERVER:20094"
finds listener "nothing listens for RDMA on $SERVER:20049" "$SERVER"
mend
expect_match session "$(rpcrdma doctor "$SERVER")" 'ok +export .*by NFSv4'
expect "clients left on the server" "$(server ls /proc/fs/nfsd/clients)" = ''
