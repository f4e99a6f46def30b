#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: verified I/O survives one of each fault, at each end
# cases: 4.2 3
# links: 2
# disk: yes
# memory: 768
# modules: devices
# timeout: 360
#
# Usage: each.sh [NAME[/END]...], by way of "lab vm". It leaves out the faults that are named.
# slow: yes

# shellcheck source=selftests/faults/faults.bash
. "$SELFTESTS/faults/faults.bash"

# Now and then this draws a warning from soft-RoCE, whichever module is loaded, and that fails the
# run. So by default the case that "make test" has impairs only the server's packets.
[[ $CASE == 3 || $# != 0 ]] || set -- netem/client

export LOAD_BYTES=262144
faults_begin "$CASE"
number=0
# The power cut is first, because it ends what kmemleak knows of the server.
for name in power/server $(faults_known | sed 's|power/server||'); do
	number=$((number + 3))
	[[ " $* " == *" $name "* || " $* " == *" ${name%/*} "* ]] || fault "$name" $number
done
faults_end
