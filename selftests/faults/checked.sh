#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: under the checkers, I/O survives a kill, a reconnect and the kernel's injected faults
# pairs: rs-rs
# kernel: debug
# timeout: 150

# shellcheck source=selftests/faults/faults.bash
. "$SELFTESTS/faults/faults.bash"

export LOAD_BYTES=131072
faults_begin 4.2
for name in {kill,disconnect}/client {sunrpc,slab}/{client,server}; do
	fault "$name" 20
done
faults_end
