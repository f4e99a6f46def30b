# SPDX-License-Identifier: GPL-2.0
"""pressure.py AVAILABLE TOTAL write FILE | swap

Locks all memory but AVAILABLE MiB. Then fills TOTAL MiB of a file's page cache, or of anonymous
memory, and checks every byte. Each pass drops the NFS connections half way, with the shell
function `disconnect`, which must be exported.
"""

from __future__ import annotations

import mmap
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

MIB = 1 << 20
MAP_LOCKED = 0x2000
POOL = random.Random(1).randbytes(2 * MIB)


def available() -> int:
    """Return the MiB that can be had without swapping."""
    words = Path("/proc/meminfo").read_text().split()
    return int(words[words.index("MemAvailable:") + 1]) >> 10


def lock_all_but(mebibytes: int) -> list[mmap.mmap]:
    """Take memory that the kernel cannot get back while the result is kept."""
    ballast = []
    while (surplus := available() - mebibytes) > 0:
        size = (surplus + 1) // 2 * MIB
        ballast.append(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | MAP_LOCKED))
    print(f"{available()} MiB available")
    return ballast


def blocks(total: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and content of each MiB, and disconnect at the middle one."""
    for number in range(total):
        if number == total // 2:
            subprocess.run(["bash", "-c", "disconnect"], check=True)
        yield number * MIB, POOL[number * 4099 :][:MIB]


def write(total: int, name: str) -> None:
    """Dirty more than fits, then read it back."""
    fd = os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
    for offset, data in blocks(total):
        os.pwrite(fd, data, offset)
    os.fsync(fd)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    for offset, data in blocks(total):
        if os.pread(fd, MIB, offset) != data:
            sys.exit(f"{name} differs in the MiB at {offset}")


def swap(total: int) -> None:
    """Fill more anonymous memory than fits, then read it back."""
    memory = mmap.mmap(-1, total * MIB, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    for offset, data in blocks(total):
        memory[offset : offset + MIB] = data
    for offset, data in blocks(total):
        if memory[offset : offset + MIB] != data:
            sys.exit(f"memory differs in the MiB at {offset}")


def main(left: str, total: str, verb: str, name: str = "") -> None:
    """Run the command line."""
    ballast = lock_all_but(int(left))
    if verb == "write":
        write(int(total), name)
    else:
        swap(int(total))
    del ballast


if __name__ == "__main__":
    main(*sys.argv[1:])
