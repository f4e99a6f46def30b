# SPDX-License-Identifier: GPL-2.0
"""Saves an empty machine whose last phase a second monitor holds up."""

import socket
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

from lab import root
from lab.guest import Guest

monitor, far = socket.socketpair()
monitor.settimeout(30)
argv = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-m", "16", "-monitor", "stdio"]
argv += ["-chardev", f"socket,id=monitor,fd={far.fileno()}", "-mon", "monitor"]
qemu = subprocess.Popen(
    argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, pass_fds=[far.fileno()]
)
over = threading.Event()


def release():
    # QEMU refuses this until the phase has begun, and its monitor looks once a second.
    while not over.wait(3):
        qemu.stdin.write(b"migrate_continue pre-switchover\n")


guest = Guest.__new__(Guest)
guest.channels = {"monitor": monitor, "console": mock.Mock()}
guest._savable, guest._saved = True, Path(sys.argv[1]) / "machine.state"
try:
    guest._monitor("migrate_set_capability pause-before-switchover on")
    threading.Thread(target=release).start()
    with mock.patch.object(root, "inside", str):
        guest.loaded()
    status = guest._monitor("info status")
    assert b"VM status: running" in status, status[-200:]
    assert guest._saved.stat().st_size > 0
finally:
    over.set()
    qemu.kill()
    qemu.wait()
