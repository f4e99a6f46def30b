#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: both halves work over iWARP
# cases: 4.2 3
# quick: none
# kernel: debug
# device: siw

mount_nfs "$CASE"
expect_match 'queue pair' "$(rdma resource show qp)" 'link siw0/.* type RC'
round_trip 1200001
round_trip 3001
disconnect
round_trip 70001
[[ $CLIENT_MODULE != rs ]] || expect 'remote invalidation' \
	"$(debugfs_value connections remote_invalidation)" = 0
expect connects "$(xprt_stat connects)" = 2
expect 'Read segments served' "$(server svc_counter read)" -gt 0
expect 'Write segments served' "$(server svc_counter write)" -gt 0
