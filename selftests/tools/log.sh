#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: 10,000 records from four log writers survive cut connections and a dead server
# pairs: none-none
# cases: kill power-cut
# needs: tools
# nfsd: no
# proof: none
# disk: yes
# timeout: 400
# slow: yes

serve() {
	rpcrdma log serve "$EXPORT/regions" >"$TMP/serve.log" 2>&1 &
	echo $! >"$TMP/serve.pid"
	wait_until 10 grep -qs listening "$TMP/serve.log"
}

restart() {
	kill -KILL "$(<"$TMP/serve.pid")"
	wait_until 10 flock -n "$EXPORT/regions" true
	rm "$TMP/serve.log"
	serve
}

has_acknowledged() {
	(($(cat offsets.* | wc -l) >= $1))
}

# Waits for this many records, and shows that the writers still have work to lose.
after() {
	wait_until 100 has_acknowledged "$1"
	refuse has_acknowledged 10000
}

# Every hundredth record needs a Read chunk.
for writer in 1 2 3 4; do
	perl -e '$w = shift; print "$w $_ ", chr(97 + $_ % 26) x ($_ % 100 ? $_ % 61 : 9000 + $_), "\n" for 1 .. 2500' \
		"$writer" >"records.$writer"
done
server serve
expect_match "without a secret" "$(HOME=$TMP rpcrdma log list "$SERVER" 2>&1 || true)" 'log.secret.*No such file'
umask 077
printf '%064d\n' 0 >wrong
expect_match "with another" "$(rpcrdma log list -s wrong "$SERVER" 2>&1 || true)" 'the server has another secret'
# Copied by way of a terminal on Windows.
server cat "$EXPORT/regions/secret" | tr a-f A-F | sed 's/$/\r\n/' >secret
export RPCRDMA_LOG_SECRET_FILE=$TMP/secret

writers=()
for writer in 1 2 3 4; do
	rpcrdma log append --lines --durable -W 200 "$SERVER" journal <"records.$writer" >"offsets.$writer" &
	writers+=($!)
done

after 500
# Unplugging the device cuts all four connections, and leaves the server running.
rdma_del
rdma_add
after 3000
server restart
after 5500
if [[ $CASE == power-cut ]]; then
	server_power_off
	server_power_on
	server serve
else
	server restart
fi
for pid in "${writers[@]}"; do wait "$pid"; done

# The records, laid at their acknowledged offsets, must be the region exactly.
server restart
rpcrdma log read "$SERVER" journal >region
expect records "$(wc -l <region)" -eq 10000
for writer in 1 2 3 4; do
	grep -b "^$writer " region | cmp - <(paste -d : "offsets.$writer" "records.$writer")
done

length=$(wc -c <region)
expect flush "$(rpcrdma log flush --durable "$SERVER6" journal)" -eq "$length"
random_file record 1M
capture_start capture
expect "offset of a large record" "$(rpcrdma log append --json "$SERVER" large <record)" = '{"length":1048576,"offset":0}'
capture_stop
# The opcode of a Read request, and the length that it asks for.
expect 'Reads of one byte, which confirm the others' \
	"$(tcpdump -nqr capture 'udp dst port 4791 and udp[8] = 12 and udp[32:4] = 1' 2>/dev/null | wc -l)" -ge 1
refuse rpcrdma log scatter "$SERVER" journal 0=bad "$length=x"
head -c 70000 record >piece
rpcrdma log scatter --durable "$SERVER" journal 3=good 1000@piece
{ head -c 3 region && printf good && head -c 1000 region | tail -c +8 && cat piece; } >expected
rpcrdma log read --length 71000 "$SERVER" journal | cmp - expected
rpcrdma log read "$SERVER" large | cmp - record
rpcrdma log read "$SERVER" large | head -c 1 >/dev/null
expect list "$(rpcrdma log list "$SERVER" | xargs)" = "journal $length large 1048576"
# Every record is appended, though nobody reads the offsets.
seq 100 | rpcrdma log append --lines "$SERVER" numbers | true
rpcrdma log read "$SERVER" numbers | cmp - <(seq 100)
expect modes "$(server stat -c %a "$EXPORT"/regions/{,secret,journal.region} | xargs)" = '700 600 600'
