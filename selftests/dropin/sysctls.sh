#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: every sysctl of the C module exists, with its mode and its bounds
# pairs: rs-rs
# nfsd: no
# proof: none
# slow: yes

# Each bound of the C module lies between two of these.
probes=(-2147483649 -2147483648 -1 0 1 3 4 6 7 255 256 1023 1024 4095 4096 4097 16384 16385 65536
	65537 2147483647 2147483648 text)

# For each sysctl: its name, its mode, and what it holds after each write that it takes.
survey() {
	local file mode value
	find /proc/sys/sunrpc -type f -path '*rdma*' -printf '%p %m\n' | sort | while read -r file mode; do
		echo -n "${file#/proc/sys/sunrpc/} $mode"
		for value in "${probes[@]}"; do
			if echo "$value" 2>/dev/null >"$file"; then
				echo -n " $value:$(<"$file")"
			fi
		done
		echo
	done
}

defaults() {
	sysctl --all --pattern '^sunrpc.*rdma' | sort
}

prove_module
defaults >rs.defaults
survey >rs
module_unload
module_load c
defaults >c.defaults
survey >c

expect "the C module's sysctls" "$(wc -l <c)" -ge 18
expect 'missing, or with other bounds' "$(comm -13 rs c)" = ''
expect 'with other defaults' "$(comm -13 rs.defaults c.defaults | cut -d' ' -f1 | xargs)" = \
	'sunrpc.rdma_max_inline_read sunrpc.rdma_max_inline_write sunrpc.svc_rdma.max_req_size'

while read -r name _; do
	name=${name#svc_rdma/}
	grep -qE "\`($name|${name#rdma_stat})\`" "$SELFTESTS/../Documentation/reference.md" ||
		fail "reference.md lacks $name"
done <rs
