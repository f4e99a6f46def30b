# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The transport module of this end, its log and its tracepoints.

# This end's half of the pair: rs, c or none.
module_kind() {
	if [[ $ROLE == client ]]; then echo "$CLIENT_MODULE"; else echo "$SERVER_MODULE"; fi
}

# module_load [rs|c [PARAMETER...]]
module_load() {
	case ${1:-$(module_kind)} in
	rs) insmod "$KO" "${@:2}" ;;
	c) insmod /opt/rpcrdma.ko ;;
	esac
}

# The transport module that is loaded, if any.
module_live() {
	local name
	for name in rpcrdma rpcrdma_rs; do
		[[ ! -d /sys/module/$name ]] || echo "$name"
	done
}

_module_unused() {
	[[ $(<"/sys/module/$1/refcnt") == 0 ]]
}

# Transports are freed a little after their last use, so this waits for them.
module_unload() {
	local name
	for name in $(module_live); do
		wait_until 20 _module_unused "$name"
		rmmod "$name"
	done
}

# Fails unless this end runs the module that the pair names.
prove_module() {
	local -A names=([rs]=rpcrdma_rs [c]=rpcrdma)
	local kind live
	kind=$(module_kind) live=$(module_live)
	[[ $kind == none || $live == "${names[$kind]}" ]] ||
		fail "the $ROLE runs '$live', not ${names[$kind]}"
}

# The kernel's messages since the test began, or since log_clear.
log_read() {
	dmesg --notime
}

log_clear() {
	dmesg --clear
}

# log_has REGEX
log_has() {
	grep -E -- "$1" <<<"$(log_read)"
}

# trace_start EVENT...: records events such as sunrpc:xprt_transmit or 'rpcrdma:*'.
trace_start() {
	local event
	: >"$LAB_STATE/tracing"
	: >/sys/kernel/tracing/trace
	echo 8192 >/sys/kernel/tracing/buffer_size_kb
	for event; do
		echo "$event" >>/sys/kernel/tracing/set_event
	done
}

# probe_start DEFINITION...: records kprobe events of the group "lab".
probe_start() {
	trace_start
	printf '%s\n' "$@" >/sys/kernel/tracing/kprobe_events
	echo 'lab:*' >/sys/kernel/tracing/set_event
}

# Ends the recording and prints it.
trace_stop() {
	: >/sys/kernel/tracing/set_event
	! grep -q '^overrun: [1-9]' /sys/kernel/tracing/per_cpu/*/stats || fail "the trace overflowed"
	grep -v '^#' /sys/kernel/tracing/trace || true
}

# Fails if kmemleak finds anything. The debug kernel only.
kmemleak_check() {
	local leaks
	# An object is reported once it is five seconds old and two scans agree.
	echo scan >/sys/kernel/debug/kmemleak
	sleep 5
	echo scan >/sys/kernel/debug/kmemleak
	leaks=$(cat /sys/kernel/debug/kmemleak)
	[[ -z $leaks ]] || fail "kmemleak on the $ROLE: $leaks"
}
