#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: rcat carries 64 MiB each way at once, the edge sizes, late data, and 8 clients on an SRQ
# pairs: none-none
# needs: tools
# nfsd: no
# proof: none

# shellcheck source=selftests/tools/rcat.bash
. "$SELFTESTS/tools/rcat.bash"

# A random prime-sized part repeats, so that no two blocks are alike.
make_data() {
	local parts=() _
	random_file "$TMP/part" 1048583
	for _ in {1..64}; do parts+=("$TMP/part"); done
	cat "${parts[@]}" >"$TMP/data"
	truncate -s 64M "$TMP/data"
}
offer_data() {
	make_data
	listen "$TMP/data"
}
sums() { checksum "$TMP/$1" && checksum "$TMP/$2"; }

make_data
server offer_data
rcat -c "$SERVER" -q --json <data >received 2>counters
expect "sums at the two ends" "$(server_sh 'listener_ends 0; sums received data')" = "$(sums data received)"
expect_match counters "$(<counters)" '"errors":0,"rx_bytes":67108864,.*"tx_bytes":67108864,'

# Each size with a last NUL and without, through a pipe.
listen /dev/null -m -n 16 -b 4k
: >expected
for size in 0 1 2 4095 4096 4097 8193; do
	for last in x '\0'; do
		: >piece
		((size == 0)) || { head -c $((size - 1)) data && printf %b "$last"; } >piece
		tee -a expected <piece | rcat -qc "[$CLIENT6]:1235" -b 0x1000
	done
done
# The message that stands for a lone NUL, as data; and NULs a byte at a time.
printf '\0\0' | tee -a expected | rcat -qc "$CLIENT"
printf '\0a\0\0' | tee -a expected | rcat -qc "$CLIENT" -b 1
listener_ends 0
cmp expected received

# An end whose input is over still gets what comes late: a download, and a reply.
mkfifo late
for request in '' request; do
	{ wait_until 10 grep -qs connected listen.log && nap 0.5 && cat part; } >late &
	listen late
	printf %s "$request" | rcat -qc "$CLIENT" >copy
	listener_ends 0
	cmp part copy
	expect "what the listener got" "$(<received)" = "$request"
	rm listen.log
done

# A receiver at a terminal needs no Ctrl-D.
open_input
listen part
script -qec "rcat -qc $CLIENT >typed" /dev/null <open
listener_ends 0
cmp part typed

# Each client sends 32 blocks of its own letter.
server listen /dev/null -mx -n 8 -b 16k -r 16 -v
letters=(a b c d e f g h) clients=()
for letter in "${letters[@]}"; do
	head -c 512K /dev/zero | tr '\0' "$letter" >"$letter.data"
	mkfifo "$letter.gate"
	cat "$letter.gate" "$letter.data" | rcat -qc "$SERVER" -b 16k &
	clients+=($!)
done
wait_until 30 has_connections 8
wait_until 30 server has_connections 8
expect "shared queues" "$(server rdma resource show srq | grep -c 'comm rcat')" -eq 1
tee ./*.gate </dev/null
for pid in "${clients[@]}"; do wait "$pid"; done
count_letters() {
	listener_ends 0
	for letter; do tr -cd "$letter" <"$TMP/received" | wc -c; done
	wc -c <"$TMP/received"
}
expect "bytes of each, and in all" "$(server count_letters "${letters[@]}" | uniq | xargs)" = "524288 4194304"
