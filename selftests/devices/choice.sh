#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: each value of rdma_memreg_strategy gives its strategy and log line, fixed at mount
# pairs: rs-rs
# timeout: 60
# slow: yes

# shellcheck source=selftests/devices/strategy.bash
. "$SELFTESTS/devices/strategy.bash"

# chooses VALUE STRATEGY LOG-REGEX
chooses() {
	sysctl_set rdma_memreg_strategy "$1"
	log_clear
	mount_nfs 3
	expect "strategy $1" "$(debugfs_value connections strategy)" = "$2"
	expect_match log "$(log_has '^rpcrdma_rs: ' || true)" "^$3\$"
}

finish() {
	umount_nfs
	wait_until 10 debugfs_is connections id ''
}

line="rpcrdma_rs: $SERVER:20049:" words=$'[^\n]*'
chooses 5 frwr ''
finish
for value in 2 3 4; do
	chooses $value frwr "$line rdma_memreg_strategy $value $words; using frwr"
	finish
done
chooses 6 frwr "$line rdma_memreg_strategy 6 ${words}allow_all_physical$words; using frwr"
refuse log_has 'unsafe global rkey'
finish
chooses 1 register "$line using the register strategy"
finish

chooses 0 bounce "$line using the bounce strategy"
sysctl_set rdma_memreg_strategy 5
disconnect
round_trip 100000
expect connects "$(xprt_stat connects)" = 2
expect 'strategy after a reconnect' "$(debugfs_value connections strategy)" = bounce
finish

# The parameter alone chooses nothing.
allow_all_physical
chooses 5 frwr ''
refuse log_has 'unsafe global rkey'
finish
chooses 6 all-physical "$line using the all-physical strategy.*"
log_has 'unsafe global rkey'
expect 'block size' "$(block_size)" = 32768
round_trip 300000
strategy_prove all-physical
