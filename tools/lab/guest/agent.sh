#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Usage: agent.sh client|server
#
# Serves one role over the virtio port of that name. Scripts and their output travel
# as files in /share; the port carries one line for each event.
#
#   from the host   run ID test|lab    run /share/ID.sh; "test" jobs die at the next reset
#                   reply ID STATUS    the answer to an "ask"
#                   pass ID            leave /share/ID.sh to the shell of "server_stay"
#   to the host     ready
#                   done ID STATUS
#                   ask ID VERB        written to $LAB_STATE/to-host by a test
set -u
export ROLE=$1 LAB_STATE=/run/lab/$1
cgroup=/sys/fs/cgroup/lab-$ROLE

find_port() {
	local name
	while :; do
		for name in /sys/class/virtio-ports/*/name; do
			if [[ -e $name && $(<"$name") == "$ROLE" ]]; then
				name=${name%/name}
				port=/dev/${name##*/}
				return
			fi
		done
		sleep 0.05
	done
}

# The server of the netns topology gets its own view of what belongs to a machine.
separate() {
	echo server >/proc/sys/kernel/hostname
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /var/lib/nfs
	mkdir /var/lib/nfs/{sm,sm.bak}
	touch /var/lib/nfs/{etab,rmtab}
}

job() {
	(
		[[ $2 == lab ]] || echo "$BASHPID" >"$cgroup/cgroup.procs"
		echo 0 >/proc/self/oom_score_adj
		exec bash "/share/$1.sh" </dev/null >>"/share/$1.out" 2>>"/share/$1.err" 3>&- 4>&-
	)
	echo "done $1 $?" >&4
}

main() {
	local verb id argument
	find_port
	[[ $ROLE/$LAB_TOPOLOGY != server/netns ]] || separate
	mkdir -p "$LAB_STATE" "$cgroup"
	mkfifo "$LAB_STATE"/{to-host,resident,silent}
	echo -1000 >/proc/self/oom_score_adj
	exec 3<>"$port" 4<>"$LAB_STATE/to-host"
	cat <&4 >&3 &
	echo ready >&4
	while read -r -u 3 verb id argument; do
		case $verb in
		run) job "$id" "$argument" & ;;
		reply) echo "$argument" 1<>"$LAB_STATE/${id%-*}" ;;
		pass) echo "$id" 1<>"$LAB_STATE/resident" ;;
		esac
	done
}

main
