// SPDX-License-Identifier: GPL-2.0

//! A Read that ends early and still succeeds, as one can on soft-RoCE.

use crate::c;
use core::{iter, ptr::NonNull};
use kernel::sync::atomic::{Atomic, Relaxed};

static ARMED: Atomic<bool> = Atomic::new(false);

pub(crate) fn arm() {
    ARMED.store(true, Relaxed);
}

pub(crate) fn is_armed() -> bool {
    ARMED.load(Relaxed)
}

/// Once armed, leaves one byte of the chain's last longer Read, and makes a Read behind it fail.
///
/// # Safety
///
/// The chain must be valid, and the owner of its Reads must let them be changed. Those of
/// `rdma_rw` are built for one post.
pub(crate) unsafe fn cut(first: *mut c::ib_send_wr) {
    let is_read = |request: &c::ib_send_wr| request.opcode == c::IB_WR_RDMA_READ;
    // SAFETY: By the contract. A Read is the start of an `ib_rdma_wr`.
    unsafe {
        let is_longer = |read: &c::ib_send_wr| match read.num_sge {
            1 => (*read.sg_list).length > 1,
            entries => entries > 1,
        };
        let chain = iter::successors(NonNull::new(first), |it| NonNull::new(it.as_ref().next));
        let reads = chain.filter(|it| is_read(it.as_ref()) && is_longer(it.as_ref()));
        let Some(read) = reads.last().filter(|_| ARMED.xchg(false, Relaxed)) else {
            return;
        };
        let read = read.as_ptr();
        (*read).num_sge = 1;
        (*(*read).sg_list).length = 1;
        let next = (*read).next;
        if next.as_ref().is_some_and(is_read) {
            (*next.cast::<c::ib_rdma_wr>()).rkey ^= 1;
        }
    }
}
