#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a real DKMS build gives a signed module that carries a mount, and the next needs no kernel source
# topology: host
# needs: deb-dkms
# quick: none
# timeout: 3600

lab=tools/lab/lab
$lab info release

# in_turn COMMAND...: preparing a kernel tree is a kernel build, so it waits for the machine.
in_turn() {
	PYTHONPATH=tools python3 -Bc 'import subprocess, sys
from lab.cache import Turn
with Turn("a DKMS build"):
    sys.exit(subprocess.call(sys.argv[1:]))' "$@"
}

module=${TMP#"$PWD"/}/dkms.ko
in_turn $lab exec env "SERIES=$SERIES" bash selftests/dropin/dkms-build.bash "$module"
KO=$module $lab test --pair rs-rs --case 4.2 client/sizes
