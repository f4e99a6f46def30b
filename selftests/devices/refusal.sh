#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a device that cannot serve is refused, with the limit that failed
# pairs: rs-rs
# modules: devices
# timeout: 60
# slow: yes

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

# refuses END LOG-WORD LIMIT TOO-LOW ENOUGH
refuses() {
	local end=$1 cause="$3 is $4, needs $5"
	$end device_limit "$3" "$4"
	expect "the $end's verdict" "$($end debugfs_value devices "${end}_refused")" = "$cause"
	refuse mount_nfs 3 retry=0
	$end log_has "cannot $2 .*: unusable: $cause"
	$end device_limit "$3" "$5"
}

refuses client connect max_qp_wr 17 18
refuses client connect max_cqe 17 18
refuses client connect max_send_sge 0 1
refuses client connect max_qp_rd_atom 0 1
refuses client connect max_fast_reg_page_list_len 1 2
refuses server accept max_qp_wr 7 8
refuses server accept max_sge_rd 0 1
refuses server accept max_qp_init_rd_atom 0 1

# What each refusal said that it needs is enough.
mount_nfs 3
round_trip 300000
for end in client server; do
	expect "the $end's requests beyond the limits" "$($end device_status refused)" = 0
done
