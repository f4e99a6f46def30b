#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: the least device that the planner takes carries verified I/O, within its limits
# cases: 4.2 3
# modules: devices
# slow: yes

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

declare -A depth=([client]=18 [server]=8)
ends=()
[[ $CLIENT_MODULE != rs ]] || ends+=(client)
[[ $SERVER_MODULE != rs ]] || ends+=(server)

for end in "${ends[@]}"; do
	$end device_limit max_qp_wr "${depth[$end]}" max_cqe "${depth[$end]}" max_send_sge 1 \
		max_sge_rd 1 max_qp_rd_atom 1 max_qp_init_rd_atom 1 max_fast_reg_page_list_len 8
done
mount_nfs "$CASE"
load_start
load_advances
load_stop
round_trip 1100000
expect connects "$(xprt_stat connects)" = 1
for end in "${ends[@]}"; do
	expect "the $end's requests beyond the limits" "$($end device_status refused)" = 0
	expect "the $end's Send Queue" "$($end debugfs_value connections send_depth)" = "${depth[$end]}"
	expect "the $end's credits" "$($end debugfs_value connections max_credits)" = \
		"$($end debugfs_value devices "${end}_credits")"
done
