// SPDX-License-Identifier: GPL-2.0

//! Access to fields of sunrpc's structures: `xdr_buf`s, flag words, spinlocks and racy reads.

use crate::sys::xdr_view::{Linear, Paged, XdrView};
use crate::sys::{c, loan::Lender, to_usize};
use kernel::ffi::c_ulong;

/// C's `READ_ONCE()`. It makes no reference to the field, which must be valid for reads.
macro_rules! read_once {
    ($field:expr) => {
        (&raw const $field).read_volatile()
    };
}
pub(super) use read_once;

/// C's `assign_bit()`. Like `read_once!` it orders nothing; a caller that needs a barrier adds it.
///
/// # Safety
///
/// `flags` must be valid, and must be changed only atomically.
pub(super) unsafe fn assign_bit(bit: u32, flags: *mut c_ulong, set: bool) {
    match set {
        // SAFETY: By the contract.
        true => unsafe { c::rrs_set_bit(bit, flags) },
        // SAFETY: By the contract.
        false => unsafe { c::rrs_clear_bit(bit, flags) },
    }
}

/// One of sunrpc's spinlocks, held until this is dropped.
///
/// # Invariants
///
/// The lock is valid, and the current task holds it.
pub(super) struct SpinGuard(*mut c::spinlock_t);

impl SpinGuard {
    /// # Safety
    ///
    /// `lock` must stay valid until the guard is dropped.
    pub(super) unsafe fn lock(lock: *mut c::spinlock_t) -> Self {
        // SAFETY: By the contract.
        unsafe { c::rrs_spin_lock(lock) };
        // INVARIANT: The lock was just taken, and the pointer keeps the guard from being `Send`.
        Self(lock)
    }
}

impl Drop for SpinGuard {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { c::rrs_spin_unlock(self.0) };
    }
}

/// # Safety
///
/// `buf` must be valid, and the memory that it describes must meet the invariants of [`XdrView`].
pub(super) unsafe fn view_of<'a>(
    buf: *const c::xdr_buf,
    lender: Option<&'a Lender>,
) -> XdrView<'a> {
    // SAFETY: `buf` is valid.
    let (head, tail) = unsafe { ((*buf).head, (*buf).tail) };
    // SAFETY: As above.
    let (pages, base, len) = unsafe { ((*buf).pages, (*buf).page_base, (*buf).page_len) };
    let linear = |[kvec]: [c::kvec; 1]| Linear {
        start: kvec.iov_base.cast(),
        len: kvec.iov_len,
    };
    let (base, len) = (to_usize(base), to_usize(len));
    let body = Paged { pages, base, len };
    // SAFETY: The caller vouches for the memory.
    unsafe { XdrView::from_raw(linear(head), body, linear(tail), lender) }
}

/// The head or the tail of an `xdr_buf`.
pub(super) fn kvec(start: *mut u8, iov_len: usize) -> [c::kvec; 1] {
    let iov_base = start.cast();
    [c::kvec { iov_base, iov_len }]
}
