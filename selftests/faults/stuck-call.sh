#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a call that can never finish is named, killable and retried slowly, beside other I/O
# pairs: rs-rs rs-c
# links: 2
# timeout: 60

mount_nfs 3 timeo=10
mount_nfs 3 '' "$MNT.other" "$(address server 1)"
touch "$MNT/stuck"

# Opcode 12 is an RDMA Read request, so the server gets no Read chunk over link 0.
nft -f - <<-END
	table inet faults {
		chain input {
			type filter hook input priority 0
			ip saddr $SERVER udp dport 4791 @th,64,8 12 drop
		}
	}
END
start=$SECONDS
dd if=/dev/zero of="$MNT/stuck" bs=100000 count=1 oflag=direct conv=notrunc status=none &
wait_until 20 log_has "$SERVER:20049: no reply to call 0x[0-9a-f]{8}; reconnecting"
round_trip 300000 "$MNT.other"
sleep 2
expect connects "$(xprt_stat connects)" -ge 2
expect 'connects, at most one a second' "$(xprt_stat connects)" -le $((SECONDS - start + 2))
expect "the other mount's connects" "$(xprt_stat connects "$MNT.other")" = 1

kill -KILL $!
status=0
wait $! 2>/dev/null || status=$?
expect status $status = 137
nft flush ruleset
round_trip 300000
