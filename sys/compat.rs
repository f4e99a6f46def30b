// SPDX-License-Identifier: GPL-2.0

//! What differs in the `kernel` crate between the supported kernel series.

use super::c;
use core::{borrow::Borrow, mem::transmute};
use kernel::sync::lock::{spinlock::SpinLockBackend, Backend};
use kernel::{bindings, error::Error, ffi::c_char, ffi::c_ulong};

/// Defines errors that Linux 7.2 has no constants for.
macro_rules! errors {
    ($($name:ident),*) => {$(
        pub(crate) const $name: Error = {
            // SAFETY: An `Error` holds a negative errno and nothing else. `Error::from_errno`
            // would make the same, but is not `const`.
            unsafe { transmute::<i32, Error>(0i32.wrapping_sub_unsigned(bindings::$name)) }
        };
    )*};
}

errors!(
    EADDRINUSE,
    EADDRNOTAVAIL,
    EAFNOSUPPORT,
    EALREADY,
    ECONNREFUSED,
    EHOSTUNREACH,
    ENETDOWN,
    ENETUNREACH,
    ENOBUFS,
    ENOTCONN,
    EOPNOTSUPP,
    EPROTONOSUPPORT
);

/// Whether a module parameter is set. Linux 7.2 has no `bool` ones, and gives values by reference.
pub(crate) fn is_set(value: impl Borrow<u8>) -> bool {
    *value.borrow() != 0
}

/// A spinlock that an interrupt may take. Linux 7.2 has no `SpinLockIrq`.
pub(crate) struct IrqSave;

// SAFETY: A `spinlock_t` gives mutual exclusion, and the default `relock` locks.
unsafe impl Backend for IrqSave {
    type State = bindings::spinlock_t;
    type GuardState = c_ulong;

    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut bindings::lock_class_key,
    ) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    unsafe fn lock(lock: *mut Self::State) -> c_ulong {
        // SAFETY: The lock is initialised, by the contract.
        unsafe { c::rrs_spin_lock_irqsave(lock.cast()) }
    }

    /// Nobody uses this, and it is allowed to fail.
    unsafe fn try_lock(_: *mut Self::State) -> Option<c_ulong> {
        None
    }

    unsafe fn unlock(lock: *mut Self::State, flags: &c_ulong) {
        // SAFETY: The caller holds the lock, and `lock` gave the flags.
        unsafe { c::rrs_spin_unlock_irqrestore(lock.cast(), *flags) }
    }

    unsafe fn assert_is_held(lock: *mut Self::State) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::assert_is_held(lock) }
    }
}
