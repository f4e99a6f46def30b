// SPDX-License-Identifier: GPL-2.0

//! The few system calls that the standard library lacks.

use crate::error::{Error, Result, check};
use std::{
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV6},
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
    time::{Duration, Instant},
};

/// Waits until one of `fds` is readable or closed, and returns the index of the
/// first such, or `None` after `timeout`.
pub fn readable(fds: &[BorrowedFd<'_>], timeout: Duration) -> Result<Option<usize>> {
    let entry = |fd: &BorrowedFd<'_>| libc::pollfd {
        fd: fd.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut set: Vec<_> = fds.iter().map(entry).collect();
    let start = Instant::now();
    loop {
        let left = timeout.saturating_sub(start.elapsed());
        let millis = left.as_micros().div_ceil(1000).try_into();
        // SAFETY: `set` holds the stated number of entries.
        let ready =
            unsafe { libc::poll(set.as_mut_ptr(), set.len() as _, millis.unwrap_or(i32::MAX)) };
        if ready >= 0 {
            return Ok(set.iter().position(|entry| entry.revents != 0));
        }
        let error = Error::last("poll");
        if error.cause.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// Raises the soft limit on open files to the hard one. A connection takes two.
pub fn raise_file_limit() -> Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for writing.
    check("read the file limit", unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit)
    })?;
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: `limit` is initialised.
    check("raise the file limit", unsafe {
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit)
    })
}

/// Takes the exclusive lock on an open file or directory, without waiting. If
/// another process has it, the error's kind is `WouldBlock`.
pub fn lock_file(fd: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: `fd` is open.
    check("lock", unsafe {
        libc::flock(fd.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB)
    })
}

/// Gives this thread, and the processes that it starts, a mount namespace of their own.
pub fn unshare_mounts() -> Result<()> {
    // SAFETY: This changes neither memory nor descriptors.
    check("make a mount namespace", unsafe {
        libc::unshare(libc::CLONE_NEWNS)
    })
}

/// Calls `copy` with a shared mapping of the first `len` bytes of a file.
fn mapped(fd: BorrowedFd<'_>, len: usize, access: i32, copy: impl FnOnce(*mut u8)) -> Result<()> {
    // SAFETY: The kernel chooses the address, so nothing is replaced.
    let map = unsafe {
        libc::mmap(
            ptr::null_mut(),
            len,
            access,
            libc::MAP_SHARED,
            fd.as_raw_fd(),
            0,
        )
    };
    if map == libc::MAP_FAILED {
        return Err(Error::last("map a file"));
    }
    copy(map.cast());
    // SAFETY: This is the mapping, which nothing uses any more.
    check("unmap a file", unsafe { libc::munmap(map, len) })
}

/// Fills `to` from the start of a file, through `mmap`. A file that is shorter,
/// or cannot be read, ends the process with SIGBUS.
pub fn read_mapped(fd: BorrowedFd<'_>, to: &mut [u8]) -> Result<()> {
    // SAFETY: The mapping is readable, new, and as long as `to`.
    mapped(fd, to.len(), libc::PROT_READ, |map| unsafe {
        map.copy_to(to.as_mut_ptr(), to.len())
    })
}

/// As [`read_mapped`], in the other direction.
pub fn write_mapped(fd: BorrowedFd<'_>, from: &[u8]) -> Result<()> {
    // SAFETY: The mapping is writable, new, and as long as `from`.
    mapped(fd, from.len(), libc::PROT_WRITE, |map| unsafe {
        map.copy_from(from.as_ptr(), from.len())
    })
}

pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: `fd` is open, and `F_SETFL` takes an integer.
    check("set a channel non-blocking", unsafe {
        libc::fcntl(fd.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK)
    })
}

pub(crate) fn to_sockaddr(address: SocketAddr) -> libc::sockaddr_storage {
    // SAFETY: The structure is plain integers.
    let mut storage: libc::sockaddr_storage = unsafe { std::mem::zeroed() };
    let raw = ptr::from_mut(&mut storage);
    match address {
        SocketAddr::V4(v4) => {
            // SAFETY: The storage is large and aligned enough for any family.
            let out = unsafe { &mut *raw.cast::<libc::sockaddr_in>() };
            out.sin_family = libc::AF_INET as _;
            out.sin_port = v4.port().to_be();
            out.sin_addr.s_addr = v4.ip().to_bits().to_be();
        }
        SocketAddr::V6(v6) => {
            // SAFETY: As above.
            let out = unsafe { &mut *raw.cast::<libc::sockaddr_in6>() };
            out.sin6_family = libc::AF_INET6 as _;
            out.sin6_port = v6.port().to_be();
            out.sin6_addr.s6_addr = v6.ip().octets();
            out.sin6_scope_id = v6.scope_id();
        }
    }
    storage
}

/// # Safety
///
/// `raw` must point to an initialised `sockaddr_storage`.
pub(crate) unsafe fn from_sockaddr(raw: *const libc::sockaddr_storage) -> SocketAddr {
    // SAFETY: By the caller's promise; the storage covers either family.
    let (v4, v6) = unsafe {
        (
            *raw.cast::<libc::sockaddr_in>(),
            *raw.cast::<libc::sockaddr_in6>(),
        )
    };
    if i32::from(v6.sin6_family) == libc::AF_INET6 {
        let port = u16::from_be(v6.sin6_port);
        return SocketAddrV6::new(v6.sin6_addr.s6_addr.into(), port, 0, v6.sin6_scope_id).into();
    }
    let ip = Ipv4Addr::from_bits(u32::from_be(v4.sin_addr.s_addr));
    (ip, u16::from_be(v4.sin_port)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_survive_conversion() {
        for text in ["192.0.2.1:20049", "[2001:db8::1]:1", "[fe80::1%3]:65535"] {
            let address = text.parse().unwrap();
            // SAFETY: The storage is initialised.
            assert_eq!(unsafe { from_sockaddr(&to_sockaddr(address)) }, address);
        }
    }
}
