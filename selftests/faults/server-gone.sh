#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: with the server gone and calls in flight, umount -f returns and the module unloads
# pairs: rs-rs
# memory: 768
# reboot: yes
# cases: 3 4.2
# timeout: 90
# slow: yes

is_connecting() {
	debugfs_is connections state connecting
}

# Each try kills the calls that are left, and may find the mount still busy.
forced_umount() {
	umount --force --no-canonicalize --internal-only "$MNT" 2>/dev/null
}

# NFSv4.1 ends its session and its client ID with a call each, and waits out their timeouts.
timeo=600
[[ $CASE == 3 ]] || timeo=$((30 * SLOW))
mount_nfs "$CASE" "timeo=$timeo"
LOAD_BYTES=131072 load_start
prove_transport
server_power_off
wait_until 20 is_connecting
start=$(now_ms)
wait_until 40 forced_umount
module_unload
echo "unmounted and unloaded in $(($(now_ms) - start)) ms"
rdma_is_idle
expect_match "the application's error" "$(<load/output)" 'Input/output error|Interrupted|Unknown error 512'
