#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: the module's client and server against a simulated device, under seeded faults
# topology: root
# results: cargo
# timeout: 1200

RUSTC_BOOTSTRAP=rpcrdma_model \
	cargo test --locked --manifest-path selftests/model/Cargo.toml --target-dir build/cargo
