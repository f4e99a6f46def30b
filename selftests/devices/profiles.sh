#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: both halves carry data and reconnect under the profile of each InfiniBand and RoCE driver
# pairs: rs-rs
# cases: mlx5 mlx4 bnxt_re irdma qedr hns hfi1 ionic ocrdma mthca
# modules: devices

# shellcheck source=selftests/devices/profile.bash
. "$SELFTESTS/devices/profile.bash"
