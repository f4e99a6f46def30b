#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: both halves recover when a slab allocation of a connect, a WRITE or a READ fails
# pairs: rs-rs
# kernel: debug
# topology: one
# quick: none
# timeout: 450
#
# Usage: allocations.sh [STRIDE]. Each allocation fails in turn, or one in STRIDE. One guest holds
# both halves, so one count covers them.

# shellcheck source=selftests/faults/injection.bash
. "$SELFTESTS/faults/injection.bash"

stride=${1:-1}

# passes TEXT TO FROM: it is written to one name of a file, and read from the other.
passes() {
	local got
	printf '%s' "$1" 1<>"$2"
	read -rN ${#1} got <"$3"
	[[ $got == "$1" ]] || fail "wrong data in $3 after allocation $nth"
}

# It starts no process, which would take longer than all the rest.
exercise() {
	disconnect
	passes "$nth$data" "$MNT/written" "$EXPORT/written"
	passes "$nth$data" "$EXPORT/read" "$MNT/read"
}

printf -v data '%s ' {10000..12000}
# The shortest queues: longer ones only repeat the same allocations.
sysctl_set rdma_slot_table_entries 4
sysctl_set svc_rdma/max_requests 4
mount_nfs 3 noacl
failed=0
for ((nth = 1; ; nth += stride, failed++)); do
	inject_slab_failure $nth
	exercise
	injection_is_spent failslab || break
done
until injection_is_spent failslab; do exercise; done
expect "allocations that failed, of fewer than $nth" $failed -gt $((20 / stride))
