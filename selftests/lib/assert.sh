# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Verdicts and waiting. Also read by the tests that need no guest.

# From here on, any command that fails ends the test and is named.
strict() {
	set -eEuo pipefail
	shopt -s inherit_errexit
	trap 'echo "${BASH_SOURCE[0]:-}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
}

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

skip() {
	echo "SKIP: $*" >&2
	exit 4
}

# expect WHAT ACTUAL OPERATOR EXPECTED, with an operator of test(1).
expect() {
	test "$2" "$3" "$4" || fail "$1: got '$2', expected $3 '$4'"
	echo "$1: $2"
}

# expect_match WHAT TEXT REGEX
expect_match() {
	[[ $2 =~ $3 ]] || fail "$1: no match for '$3' in: $2"
	echo "$1: ${BASH_REMATCH[0]}"
}

# refuse COMMAND...: the command must fail.
refuse() {
	if "$@"; then
		fail "succeeded, but should not have: $*"
	fi
}

# nap SECONDS: sleeps. In a guest it starts no program, which is slow under emulation.
nap() {
	if [[ -p ${LAB_STATE:-}/silent ]]; then
		read -rt "$1" <>"$LAB_STATE/silent" || true
	else
		sleep "$1"
	fi
}

# wait_until SECONDS COMMAND...
wait_until() {
	local limit=$(($1 * ${SLOW:-1})) start=$SECONDS
	shift
	until "$@"; do
		((SECONDS - start <= limit)) || fail "still false after $limit s: $*"
		nap 0.1
	done
}

# The time since boot, in milliseconds, to 10 ms.
now_ms() {
	local seconds _
	read -r seconds _ </proc/uptime
	echo $((10#${seconds/./} * 10))
}
