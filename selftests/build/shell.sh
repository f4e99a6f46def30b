#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: make shell gives a prompt in a mount over the Rust module
# topology: host
# timeout: 1800
# slow: yes

unset PAIR

# Types at the prompt. However this ends, the terminal hangs up and takes the guests with it.
# shellcheck disable=SC2016
screen=$(python3 -c '
import os, pty, signal, sys
child, terminal = pty.fork()
if not child:
    os.execvp("make", ["make", "shell"])
screen = b""
try:
    while data := os.read(terminal, 4096):
        screen += data
        if b"client:/mnt/nfs# " in screen and sys.argv[1:]:
            os.write(terminal, sys.argv.pop().encode() + b"\n")
            signal.alarm(60)
except OSError:
    pass
print(screen.decode(errors="replace"))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))' \
	'echo $((6 * 7)) >file; echo "got $(server cat /export/file)"; exit') || fail "$screen"
expect_match greeting "$screen" 'over rpcrdma_rs\.'
expect_match 'the file on the server' "$screen" 'got 42'
