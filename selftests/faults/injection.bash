# SPDX-License-Identifier: GPL-2.0
# The debug kernel's fault injection, at the end that calls.

# _injection_set FACILITY NAME=VALUE...
_injection_set() {
	local setting
	for setting in "${@:2}"; do
		echo "${setting#*=}" >"/sys/kernel/debug/$1/${setting%=*}"
	done
}

# injection_is_spent FACILITY: the failure has happened. It is then turned off.
injection_is_spent() {
	local times
	read -r times <"/sys/kernel/debug/$1/times"
	((times == 0)) && _injection_set "$1" probability=0
}

inject_disconnect() {
	local ignore=N
	# A server is a client too, for its callbacks.
	[[ $ROLE == client ]] || ignore=Y
	_injection_set fail_sunrpc ignore-client-disconnect=$ignore ignore-cache-wait=Y verbose=0 \
		times=1 probability=100
}

# Limits failslab to allocations that have the transport module on their stack.
_aim_at_module() {
	local name start size
	name=$(module_live)
	start=$(<"/sys/module/$name/sections/.text")
	[[ $name == rpcrdma ]] && name=/opt/rpcrdma.ko || name=$KO
	size=$(size -A "$name" | awk '$1 == ".text" { print $2 }')
	_injection_set failslab verbose=0 ignore-gfp-wait=N stacktrace-depth=32 \
		"require-start=$start" "require-end=$(printf %#x $((start + size)))"
	: >"$TMP/aimed"
}

# inject_slab_failure N: the Nth of those from now fails. It must be spent before the next.
inject_slab_failure() {
	# The kernel fails the allocation whose count since boot is a multiple of the interval. It does
	# not show that count, nor keep it for an interval of 1.
	local count=0 file=/run/failslab-count
	[[ -e $TMP/aimed ]] || _aim_at_module
	[[ ! -e $file ]] || read -r count <"$file"
	count=$((count + $1))
	((count == 1)) || echo $count >"$file"
	_injection_set failslab interval=$count times=1 probability=100
}
