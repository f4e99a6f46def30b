#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: an idle client's delegation can be recalled at once after an outage
# cases: plain nconnect paths
# slow: yes
# links: 2

# shellcheck source=selftests/paths/paths.bash
. "$SELFTESTS/paths/paths.bash"

[[ $CASE/$CLIENT_MODULE != paths/rs ]] || use_both_links
netem_plain 0 1
# shellcheck disable=SC2016
server_sh 'echo old >"$EXPORT/file"'
mount_nfs 4.2 "nconnect=$([[ $CASE == nconnect ]] && echo 4 || echo 1)"
wait_until 20 server callbacks_are_up
exec {held}<"$MNT/file"
expect_match state "$(server client_states)" 'type: deleg'
sleep 1

# Longer than a device repeats a packet, and than any probe would wait to be sent.
black_hole 0
black_hole 1
sleep 12
netem_plain 0 1

trace_start nfs4:nfs4_cb_recall
# shellcheck disable=SC2016
server_sh 'echo new | timeout $((10 * SLOW)) tee "$EXPORT/file"'
expect_match callback "$(trace_stop)" 'nfs4_cb_recall: error=0'
exec {held}<&-
expect content "$(<"$MNT/file")" = new
