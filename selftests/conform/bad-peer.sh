#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: each half survives a seeded bad peer, in bounded memory, beside a good mount
# pairs: rs-rs
# cases: server-1500 client-1500 server-100000 client-100000
# quick: rs-rs/server-1500 rs-rs/client-1500
# needs: tools
# timeout: 600

# shellcheck source=selftests/conform/memory.bash
. "$SELFTESTS/conform/memory.bash"

half=${CASE%-*} messages=${CASE#*-}

good_client() {
	local rounds=0
	until [[ -e stop ]]; do
		round_trip 70001 >/dev/null
		"$half" kernel_memory >>memory
		rounds=$((rounds + 1))
		sleep $((messages > 10000 ? 2 : 0)).5
	done
	expect "verified round trips" "$rounds" -ge 2
}

mount_nfs 3
round_trip 70001
before=$("$half" kernel_memory)
good_client &
good=$!

where=("$CLIENT")
[[ $half == client ]] || where=("$SERVER" "$EXPORT")
bursts=$((messages > 10000 ? 12 : 1))
[[ $half == server ]] || bursts=$((messages > 10000 ? 4 : 0))
report=$(rpcrdma stress -W $((20 * SLOW)) "$half" "${where[@]}" --messages "$messages" \
	--bursts $bursts --seed 1)
touch stop
wait "$good"

some='[1-9][0-9]*'
expect_match report "$report" \
	"survived $messages bad messages, $some connections, $some credit overruns and $some stalls"
[[ $half == server ]] || log_has 'a callback that is unaligned or longer than a page'
expect "connects of the good mount" "$(xprt_stat connects)" -eq 1
expect "peak growth in KiB" $(($(sort -n memory | tail -1) - before)) -le $((32768 * SLOW))
wait_until 60 "$half" has_connections 1
expect "lasting growth in KiB" $(($("$half" kernel_memory) - before)) -le $((8192 * SLOW))
