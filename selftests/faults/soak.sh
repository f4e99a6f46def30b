#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: verified I/O survives a seeded mix of faults
# pairs: rs-rs
# cases: 4.2 3
# quick: none
# links: 2
# disk: yes
# memory: 768
# modules: devices
# timeout: 600
#
# Usage: soak.sh [SEED [FAULTS [FIRST]]], by way of "make soak".

# shellcheck source=selftests/faults/faults.bash
. "$SELFTESTS/faults/faults.bash"

seed=${1:-1} faults=${2:-25} first=${3:-1}
state=$((seed % 2 ** 31))

# Faults are dealt from a deck with so many cards for each end. The slow ones have few.
declare -A cards=(
	[disconnect]=32 [kill]=26 [verb]=24 [setup]=7 [device]=9 [address]=7 [link]=7 [kill_offline]=7
	[nfsd]=6 [netem]=4 [silence]=3 [move]=4 [memory]=1 [power]=1 [sunrpc]=15 [slab]=15
)
deck=()

fill_deck() {
	local name card
	for name in $(faults_known); do
		for ((card = 0; card < cards[${name%/*}]; card++)); do
			deck+=("$name")
		done
	done
}

# Sets $number. The shell's own generator differs from one version to the next.
draw() {
	state=$(((state * 1103515245 + 12345) % 2 ** 31))
	number=$((state >> 16))
}

# Sets $name and $number.
deal() {
	((${#deck[@]})) || fill_deck
	draw
	number=$((number % ${#deck[@]}))
	name=${deck[number]}
	deck[number]=${deck[-1]}
	unset 'deck[-1]'
	draw
}

echo "to replay: make soak SEED=$seed FAULTS=$faults NFS=$CASE PAIR=$PAIR KERNEL=$KERNEL"
export LOAD_BYTES=131072
faults_begin "$CASE"
start=$SECONDS
for ((index = 1; index <= faults; index++)); do
	deal
	((index >= first)) || continue
	printf '%d ' $index
	fault "$name" $number
	if [[ $name == power/* ]] || ((index % 100 == 0)); then faults_verify; fi
done
faults_end
echo "survived $((faults - first + 1)) faults in $((SECONDS - start)) s (seed $seed)"
