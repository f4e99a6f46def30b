#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: every cargo workspace passes clippy with warnings denied, tests included
# topology: root
# timeout: 1200

. selftests/lint/sources.bash

# Like the module, its model needs two unstable features.
export RUSTC_BOOTSTRAP=rpcrdma_model

for manifest in $(workspaces); do
	cargo clippy --locked --workspace --all-targets --manifest-path "$manifest" \
		--target-dir build/cargo -- --deny warnings
done
