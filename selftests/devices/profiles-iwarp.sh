#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: both halves carry data and reconnect under the profile of each iWARP driver
# pairs: rs-rs
# cases: irdma-iwarp cxgb4 erdma
# quick: none
# kernel: debug
# device: siw
# modules: devices

# shellcheck source=selftests/devices/profile.bash
. "$SELFTESTS/devices/profile.bash"
