#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: rpcrdma qualify passes against either server, beside a mount that it leaves alone
# pairs: rs-rs rs-c c-c
# cases: 4.1 3
# slow: yes
# needs: tools
# timeout: 240

# holds WHAT FILTER
holds() {
	jq -e "$2" report >/dev/null || fail "$1: '$2' does not hold of $(<report)"
	echo "$1: $2"
}

mount_nfs 4.2
round_trip 3001
mounts=$(</proc/self/mounts)
if [[ $CASE == 3 ]]; then
	rpcrdma qualify --vers 3 --time 3 --report report "$SERVER:$EXPORT"
else
	rpcrdma qualify --vers 4.2,4.1 --time 3 --report report "$SERVER:/"
	holds sharing '.checks[0].passed_over == ["NFSv4.2: another mount shares its connection"]'
fi

holds checks '.passed and all(.checks[]; .status == "ok") and [.checks[].name] == ["mount", "scratch",
	"buffered", "direct", "mmap", "unaligned", "read-latency", "write-latency", "read-bandwidth",
	"write-bandwidth", "connection", "reconnects", "killed-readers", "clean-up", "kernel-log"]'
holds version ".checks[0].options | contains(\"vers=$CASE,\")"
holds figures '[.checks[] | .median_us // .mib_per_second // .reconnects // .kills // empty] |
	length == 6 and all(. > 0)'
holds machine ".machine | .kernel == \"$(uname -r)\" and .module == \"$(module_live)\" and
	(.devices[0] | .name == \"rxe0\" and .limits.max_qp_wr > 0)"
if [[ $CLIENT_MODULE == rs ]]; then
	holds module '.machine.module_version == .machine.tools_version and
		(.connections | length == 1 and .[0].device == "rxe0" and .[0].reconnects > 0)'
fi

expect "the other mount's connects" "$(xprt_stat connects)" = 1
[[ $(</proc/self/mounts) == "$mounts" ]] || fail 'the mounts have changed'
expect 'files left' "$(server ls -A "$EXPORT")" = ''
wait_until 10 has_connections 1
