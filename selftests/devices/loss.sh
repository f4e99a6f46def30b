#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a device that is removed or dies is let go at once, and I/O resumes on the next
# pairs: rs-rs
# cases: fatal removal
# modules: devices
# slow: yes

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"
# shellcheck source=selftests/devices/unplug.bash
. "$SELFTESTS/devices/unplug.bash"

holds_nothing() {
	[[ -z $(rdma_objects pd) ]]
}

# lose END
lose() {
	local file=connections
	[[ $1 == client ]] || file=closed
	if [[ $CASE == fatal ]]; then
		$1 device_fatal
		cause='the device had a fatal error'
	else
		$1 timeout $((10 * SLOW)) rdma link del rxe0
		cause='the device was removed'
	fi
	wait_until 5 "$1" holds_nothing
	expect_match "the $1's cause" "$($1 debugfs_value $file last_disconnect)" "$cause"
}

# replace END
replace() {
	if [[ $CASE == fatal ]]; then $1 replug; else $1 rdma_add; fi
}

mount_nfs 4.2
for end in client server; do
	lose $end
	replace $end
	round_trip 300000
done

load_start
for end in client server; do
	lose $end
	replace $end
	load_advances
done
load_stop
for end in client server; do
	wait_until 10 $end holds_one_connection
done
