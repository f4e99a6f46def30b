// SPDX-License-Identifier: GPL-2.0

//! A Read that ends early and still succeeds, as one can on soft-RoCE.

use crate::c;
use core::{iter, ptr::NonNull, slice};
use kernel::sync::atomic::{Atomic, Relaxed};

static ARMED: Atomic<bool> = Atomic::new(false);

/// The Reads left until one loses its last packet, that one included.
static COUNTDOWN: Atomic<u32> = Atomic::new(0);

/// The data in a packet, on the lab's links.
const PACKET: u32 = 4096;

pub(crate) fn arm() {
    ARMED.store(true, Relaxed);
}

pub(crate) fn arm_silently(nth: u32) {
    COUNTDOWN.store(nth, Relaxed);
}

pub(crate) fn is_armed() -> bool {
    ARMED.load(Relaxed) || COUNTDOWN.load(Relaxed) > 0
}

/// Counts the chain's Reads of more than one byte. The one that is due goes without its last
/// packet, and all other work is left as it is.
///
/// # Safety
///
/// That of [`cut`]. Only one queue pair may post Reads at a time.
pub(crate) unsafe fn cut_silently(first: *mut c::ib_send_wr) {
    let mut next = first;
    while COUNTDOWN.load(Relaxed) > 0 && !next.is_null() {
        // SAFETY: By the contract. A Read has as many entries as it says, and at least one.
        unsafe {
            let read = next;
            next = (*read).next;
            if (*read).opcode != c::IB_WR_RDMA_READ {
                continue;
            }
            let entries = slice::from_raw_parts_mut((*read).sg_list, (*read).num_sge as usize);
            let length: u32 = entries.iter().map(|entry| entry.length).sum();
            if length <= 1 || COUNTDOWN.fetch_sub(1, Relaxed) > 1 {
                continue;
            }
            let mut left = (length - 1) / PACKET * PACKET;
            (*read).num_sge = 0;
            for entry in entries {
                entry.length = entry.length.min(left);
                left -= entry.length;
                (*read).num_sge += i32::from(entry.length > 0);
            }
        }
    }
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
