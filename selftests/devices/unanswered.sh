#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: requests that an iWARP card has not given up delay no later one, and do not pile up
# pairs: rs-rs
# quick: none
# kernel: debug
# device: siw
# modules: devices

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

holds() {
	(($(device_status held) >= $1))
}

# outage COUNT: a write waits, in the background, until so many requests are held.
outage() {
	device_requests hold
	disconnect
	round_trip 3001 &
	wait_until 30 holds "$1"
}

device_like cxgb4
mount_nfs 3

# Two attempts run at once, so with a third one has been given up.
outage 3
device_requests pass
wait $!
holds 3

outage 8
nap 4
expect 'requests in the end' "$(device_status held)" -le 10
device_requests fail
wait $!
wait_until 10 has_connections 1
