#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a busy mount follows the lists of addresses as they change, and resends nothing
# pairs: rs-rs rs-c
# quick: rs-c
# links: 2
# timeout: 70
# slow: yes

# shellcheck source=selftests/paths/paths.bash
. "$SELFTESTS/paths/paths.bash"

other=198.18.0.11

# On the server: it has connections from just these addresses.
clients_are() {
	[[ $(rdma resource show cm_id | sed -n 's/.* state CONNECT .*dst-addr \([0-9.]*\).*/\1/p' |
		sort | xargs) == "$*" ]]
}

wire_bytes() {
	echo "$(<"/sys/class/net/eth1/statistics/$1_bytes")"
}

# counts_bytes KEY WIRE-BYTES
counts_bytes() {
	local counted
	counted=$(path_value "$(address client 1)" "$1")
	expect "$1, of $2 on the wire" "$counted" -le "$2"
	expect "$1, of $2 on the wire" "$counted" -gt $(($2 / 2))
}

ip address add "$other/24" dev eth0
mount_nfs 3 nconnect=4
load_start
wait_until 10 spread_is 4 0
expect 'paths by default' "$(wc -l </sys/kernel/debug/rpcrdma_rs/paths)" = 0
sent=$(wire_bytes tx) received=$(wire_bytes rx)
trace_start sunrpc:xprt_retransmit

echo 'two links'
use_both_links
wait_until 30 spread_is 2 2
server wait_until 10 clients_are "$CLIENT" "$CLIENT" "$(address client 1)" "$(address client 1)"
expect 'server addresses' "$(debugfs_value paths remote | xargs)" = \
	"$SERVER:20049 $(address server 1):20049"
expect states "$(debugfs_value paths state | xargs)" = 'up up'
expect connections "$(debugfs_value paths connections | xargs)" = '2 2'
until (($(path_value "$(address client 1)" bytes_received) > 2000000)); do
	load_advances
done
load_finish
sleep 1.5
counts_bytes bytes_sent $(($(wire_bytes tx) - sent))
counts_bytes bytes_received $(($(wire_bytes rx) - received))

echo 'two local addresses, and one of the server'
load_start "$MNT" second
paths_set server_addresses ''
paths_set local_addresses "$CLIENT $other"
server wait_until 30 clients_are "$CLIENT" "$CLIENT" "$other" "$other"

echo 'off again'
paths_set local_addresses ''
server wait_until 30 clients_are "$CLIENT" "$CLIENT" "$CLIENT" "$CLIENT"
load_stop second
load_stop
expect retransmissions "$(retransmissions)" = 0
