#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: without fast registration the client works inline, in sizes that fit, or refuses
# pairs: rs-rs rs-c
# cases: 4.2 3 4.0
# quick: rs-rs/3
# modules: devices
# timeout: 90
# slow: yes

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"
# shellcheck source=selftests/devices/strategy.bash
. "$SELFTESTS/devices/strategy.bash"

thresholds() {
	sysctl_set rdma_max_inline_read "$1"
	sysctl_set rdma_max_inline_write "$1"
}

# works_with THRESHOLD BLOCK-SIZE
works_with() {
	thresholds "$1"
	log_clear
	mount_nfs "$CASE"
	log_has "rxe0 has no fast registration; using inline-only bounce, with I/O of at most $2 bytes"
	expect 'block size' "$(block_size)" = "$2"
	round_trip $((20 * $2 + 1))
	expect 'names listed' "$(find "$MNT/names" -mindepth 1 | wc -l)" = 200
	strategy_prove inline-only
}

finish() {
	umount_nfs
	wait_until 10 debugfs_is connections id ''
}

# failures REGEX: the large operations that fail, with their errors.
failures() {
	local failed
	failed=$(python3 -Sc '
import errno, os, sys
os.chdir(sys.argv[1])
operations = {
    "short-readlink": lambda: os.readlink("short"),
    "readlink": lambda: os.readlink("long"),
    "symlink": lambda: os.symlink("0" * 3000, f"long.{os.getpid()}"),
}
if sys.argv[2] != "3":
    operations["getacl"] = lambda: os.getxattr("file", "system.nfs4_acl")
if sys.argv[2] == "4.2":
    operations |= {
        "short-setxattr": lambda: os.setxattr("file", "user.a", bytes(100)),
        "listxattr": lambda: os.listxattr("file"),
        "setxattr": lambda: os.setxattr("file", "user.b", bytes(9000)),
        "getxattr": lambda: os.getxattr("file", "user.stored"),
    }
for name, operation in operations.items():
    try:
        operation()
    except OSError as error:
        print(f" {name}:{errno.errorcode[error.errno]}", end="")
' "$MNT" "$CASE")
	expect_match failures "$failed" "^$1\$"
}

# Our server refuses to send a reply that is too long. C's sends it, at the cost of the connection.
reply_error='(EIO|EMSGSIZE)'
attributes=
[[ $CASE != 4.2 ]] || attributes=" setxattr:ERANGE getxattr:$reply_error"

# shellcheck disable=SC2016
server_sh 'cd "$EXPORT"; mkdir names; touch file names/{100..299}
	ln -s target short; ln -s "$(printf %03000d 0)" long'
server python3 -Sc 'import os, sys; os.setxattr(sys.argv[1], "user.stored", bytes(9000))' "$EXPORT/file"
server sysctl_set svc_rdma/max_req_size 65536
device_disguise mthca

thresholds 1024
refuse mount_nfs "$CASE" retry=0
log_has 'unusable: the inline threshold is 1024, needs 2048'
wait_until 10 debugfs_is connections id ''

works_with 65536 32768
failures ''
finish
works_with 8192 4096
failures "$attributes"
finish
works_with 2048 1024
failures " readlink:$reply_error symlink:EMSGSIZE$attributes"
log_has 'call .* does not fit the inline-only strategy'
round_trip 10000
[[ $SERVER_MODULE == c ]] || expect connects "$(xprt_stat connects)" = 1
finish

expect 'RDMA Reads' "$(server svc_counter read)" = 0
expect 'RDMA Writes' "$(server svc_counter write)" = 0
expect 'requests beyond the limits' "$(device_status refused)" = 0
