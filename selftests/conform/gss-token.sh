#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a GSS context token of 8000 bytes reaches gssproxy intact, inline or partly in a chunk
# pairs: rs-rs
# needs: tools
# proof: server
# timeout: 60
# topology: one
# memory: 1280
# reboot: yes

# The kernel chooses for or against gssproxy once, so this test has a machine of its own.
python3 -S "$SELFTESTS/conform/gssproxy.py" >tokens &
wait_until 20 grep -qx 1 /proc/net/rpc/use-gss-proxy

rpcrdma conform -W $((10 * SLOW)) --case gss-token server "$SERVER" "$EXPORT"
expect upcalls "$(wc -l <tokens)" -eq 2
expect "intact tokens" "$(grep -cFx "$(seq -w 0 1999 | tr -d '\n')" tokens)" -eq 2
