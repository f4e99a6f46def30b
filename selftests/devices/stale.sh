#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: the first mount after a restart succeeds, though the server has a stale connection
# pairs: rs-rs rs-c
# slow: yes

# A new device numbers its queue pairs from the start again, and the server has heard nothing.
mount_nfs 3
round_trip 3001
black_hole
rdma_del
heal
rdma_add
wait_until 10 grep -qs . "/sys/class/infiniband/$(rdma_name)/ports/1/gid_attrs/ndevs/1"
server has_connections 1

mount_nfs 4.2 retry=0 "$TMP/again"
log_has 'cannot connect to .*: rejected for a stale connection'
round_trip 3001 "$TMP/again"
