#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a guest is saved and goes on, however long the last phase of saving takes
# topology: root

PYTHONPATH=tools python3 -B selftests/build/saving.py "$TMP"
