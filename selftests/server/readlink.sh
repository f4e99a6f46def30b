#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: NFSv4's READLINK puts the text in a Write chunk, and leaves its length inline
# pairs: rs-rs
# proof: server
#
# Linux's client offers no Write chunk for it. nfsd marks the text from its length on, so the C
# server fails this test.

lengths=(1 4 5 1000 4095)
printf -v digits %s {1000..2023}

# shellcheck disable=SC2016
server_sh 'for length in "${@:2}"; do ln -s "${1::length}" "$EXPORT/$length"; done' \
	"$digits" "${lengths[@]}"
python3 "$SELFTESTS/server/readlink.py" "$SERVER" "${lengths[@]}" >links
for length in "${lengths[@]}"; do
	read -r inline text
	expect "the inline length for $length bytes" "$inline" = "$length"
	[[ $text == "${digits::length}" ]] || fail "the text of $length bytes: ${text::60}"
done <links
