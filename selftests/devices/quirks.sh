#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a driver's habit trips a client that does not know the driver, and not one that does
# pairs: rs-rs
# cases: hns qedr ocrdma
# slow: yes
# modules: devices

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"
# shellcheck source=selftests/devices/strategy.bash
. "$SELFTESTS/devices/strategy.bash"

case $CASE in
# The server invalidates only one of a transfer's MRs.
hns) sysctl_set rdma_max_mr_pages 32 ;;
qedr) strategy_use register ;;
esac

device_disguise "$CASE"
mount_nfs 3
round_trip 300000
umount_nfs
wait_until 10 has_connections 0
tripped=$(device_status refused)
expect 'mistakes without the work-around' "$tripped" -gt 0

device_reveal
mount_nfs 3
round_trip
load_start
load_stop
expect 'mistakes with it' "$(($(device_status refused) - tripped))" = 0
expect connects "$(xprt_stat connects)" = 1
[[ $CASE != hns ]] || expect 'MRs that the client fenced' "$(xprt_stat local_invalidations)" -gt 0
expect 'keys still valid' "$(debugfs_value connections mrs_exposed)" = 0
