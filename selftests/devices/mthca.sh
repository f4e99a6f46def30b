#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: on devices without fast registration, all-physical and both servers move data
# pairs: rs-rs rs-c c-rs
# modules: devices
# timeout: 60

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"
# shellcheck source=selftests/devices/strategy.bash
. "$SELFTESTS/devices/strategy.bash"

server device_disguise mthca
mount_nfs 4.2
round_trip
expect 'local invalidations' "$(xprt_stat local_invalidations)" -gt 0
umount_nfs
wait_until 10 has_connections 0

device_disguise mthca
if [[ $CLIENT_MODULE == c ]]; then
	refuse mount_nfs 3 retry=0,soft,timeo=10,retrans=1
	log_has "'frwr' mode is not supported by device"
else
	strategy_use all-physical
	mount_nfs 4.2
	load_start
	load_stop
	round_trip 300000
	strategy_prove all-physical
	expect "the client's requests beyond the limits" "$(device_status refused)" = 0
fi
expect "the server's requests beyond the limits" "$(server device_status refused)" = 0
