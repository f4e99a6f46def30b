// SPDX-License-Identifier: GPL-2.0

//! Protection domains, MRs, and what their keys reach.

use super::device::DEVICE;
use super::memory::{entries, gapless, Hold, Reach};
use super::types::*;
use crate::dice::{self, broken, require, Fault, Seen};
use crate::setting;
use kernel::{page::PAGE_SIZE, prelude::*};
use std::{cell::RefCell, collections::BTreeMap};

const GLOBAL_KEY: u32 = 1;

struct Mr {
    pd: *mut ib_pd,
    pages: usize,
    gaps: bool,
    list: Vec<scatterlist>,
    /// From the posting of its registration until its key is invalid.
    holds: Vec<Hold>,
    valid: bool,
    key: u32,
    iova: u64,
    direction: dma_data_direction,
}

/// What a protection domain has had in its life.
#[derive(Default)]
struct Users {
    queue_pairs: usize,
    keys: bool,
}

#[derive(Default)]
struct Keys {
    domains: BTreeMap<*mut ib_pd, Users>,
    /// By the top three bytes of their keys.
    mrs: BTreeMap<u32, Mr>,
    made: u32,
}

thread_local!(static KEYS: RefCell<Keys> = RefCell::default());

fn with_mr<T>(key: u32, action: impl FnOnce(&mut Mr) -> T) -> Option<T> {
    KEYS.with_borrow_mut(|keys| keys.mrs.get_mut(&(key >> 8)).map(action))
}

fn with_own_mr<T>(key: u32, action: impl FnOnce(&mut Mr) -> T) -> T {
    with_mr(key, action).unwrap_or_else(|| broken("an MR was used after its end"))
}

pub(crate) fn require_no_keys() {
    let keys = KEYS.take();
    require(keys.mrs.is_empty(), "an MR was leaked");
    require(keys.domains.is_empty(), "a protection domain was leaked");
}

pub(crate) fn rrs_alloc_pd(_: *mut ib_device, flags: u32) -> *mut ib_pd {
    if dice::strikes(Fault::Verb) {
        return ENOMEM.to_ptr();
    }
    let pd = Box::into_raw(Box::new(ib_pd {
        local_dma_lkey: 0,
        flags,
        unsafe_global_rkey: GLOBAL_KEY,
    }));
    KEYS.with_borrow_mut(|keys| keys.domains.insert(pd, Users::default()));
    join(pd, 0, flags != 0);
    pd
}

/// Adds queue pairs or keys to `pd`. No key may be valid on two connections (RFC 8166, 8.1.1).
pub(super) fn join(pd: *mut ib_pd, queue_pairs: usize, has_keys: bool) {
    KEYS.with_borrow_mut(|keys| {
        let users =
            (keys.domains.get_mut(&pd)).unwrap_or_else(|| broken("a freed domain was used"));
        users.queue_pairs += queue_pairs;
        users.keys |= has_keys;
        if users.queue_pairs > 1 {
            require(!users.keys, "connections share a domain that has keys");
            dice::note(Seen::SharedDomain);
        }
    });
}

pub(crate) unsafe fn rrs_dealloc_pd(pd: *mut ib_pd) {
    KEYS.with_borrow_mut(|keys| {
        require(
            keys.mrs.values().all(|mr| mr.pd != pd),
            "an MR has outlived its domain",
        );
        keys.domains.remove(&pd);
    });
    // SAFETY: By the contract it is from `rrs_alloc_pd`.
    drop(unsafe { Box::from_raw(pd) });
}

pub(crate) fn ib_alloc_mr(pd: *mut ib_pd, kind: u32, pages: u32) -> *mut ib_mr {
    join(pd, 0, true);
    if dice::strikes(Fault::Memory) {
        return ENOMEM.to_ptr();
    }
    let pages = pages as usize * setting::get().mr_page_size() / PAGE_SIZE;
    require(
        pages <= setting::get().mr_pages,
        "an MR is too large for the device",
    );
    KEYS.with_borrow_mut(|keys| {
        keys.made += 1;
        let mr = Mr {
            pd,
            pages,
            gaps: kind == IB_MR_TYPE_SG_GAPS,
            list: Vec::new(),
            holds: Vec::new(),
            valid: false,
            key: 0,
            iova: 0,
            direction: 0,
        };
        keys.mrs.insert(keys.made, mr);
        Box::into_raw(Box::new(ib_mr {
            rkey: keys.made << 8,
            iova: 0,
            length: 0,
        }))
    })
}

pub(crate) unsafe fn rrs_dereg_mr(mr: *mut ib_mr) {
    // SAFETY: By the contract it is from `ib_alloc_mr`.
    let key = unsafe { Box::from_raw(mr) }.rkey;
    with_own_mr(key, |mr| {
        require(
            mr.holds.is_empty() || (mr.valid && setting::get().is(RDMA_DRIVER_HNS)),
            "an MR was destroyed while its key was valid, or was about to be",
        )
    });
    if setting::get().is(RDMA_DRIVER_QEDR) {
        require(
            !DEVICE.with_borrow(|device| device.has_registration(key)),
            "an MR was destroyed before its registration was polled",
        );
    }
    KEYS.with_borrow_mut(|keys| keys.mrs.remove(&(key >> 8)));
}

pub(crate) unsafe fn rrs_next_key(mr: *mut ib_mr) {
    // SAFETY: By the contract.
    let key = unsafe { &mut (*mr).rkey };
    *key = (*key & !0xff) | ((*key + 1) & 0xff);
}

pub(crate) unsafe fn ib_map_mr_sg(
    raw: *mut ib_mr,
    list: *mut scatterlist,
    count: i32,
    _: *mut u32,
    page_size: u32,
) -> i32 {
    require(
        page_size as usize == setting::get().mr_page_size(),
        "an MR has a page size that the device lacks",
    );
    // SAFETY: By the contract.
    let (raw, list) = unsafe { (&mut *raw, entries(list, count)) };
    raw.iova = list[0].address;
    with_own_mr(raw.rkey, |mr| {
        require(
            mr.holds.is_empty(),
            "an MR was used again while its key was valid",
        );
        let joins = |pair: &[scatterlist]| {
            (pair[0].offset + pair[0].length) as usize == PAGE_SIZE && pair[1].offset == 0
        };
        let fits = list.len() <= mr.pages && (mr.gaps || list.windows(2).all(joins));
        require(fits, "an MR was given a list that it cannot map");
        let taken = if mr.gaps { list.len() } else { gapless(list) };
        if taken < list.len() {
            dice::note(Seen::GapAfterMapping);
        }
        mr.list = list[..taken].to_vec();
        raw.length = mr.list.iter().map(|entry| u64::from(entry.length)).sum();
        let end = raw.iova as usize % PAGE_SIZE + raw.length as usize;
        require(
            mr.gaps || end <= mr.pages * PAGE_SIZE,
            "a mapped list is too long for its MR",
        );
        taken as i32
    })
}

/// The device has taken a registration, and may carry it out at any time.
pub(super) fn posted(request: &ib_reg_wr, iova: u64) {
    with_own_mr(request.key, |mr| {
        require(mr.holds.is_empty(), "an MR was registered twice");
        require(mr.key != request.key, "a key was used twice running");
        require(
            iova == mr.list[0].address || !setting::get().is(RDMA_DRIVER_OCRDMA),
            "an MR's address was changed",
        );
        (mr.key, mr.iova) = (request.key, iova);
        mr.direction = match request.access as u32 & !IB_ACCESS_LOCAL_WRITE {
            IB_ACCESS_REMOTE_READ => DMA_TO_DEVICE,
            IB_ACCESS_REMOTE_WRITE => DMA_FROM_DEVICE,
            _ => broken("a key allows both reading and writing"),
        };
        let hold = |entry: &scatterlist| {
            Hold::new(
                entry.address,
                entry.length as usize,
                mr.direction,
                Reach::Key,
            )
        };
        mr.holds = mr.list.iter().map(hold).collect();
    });
}

pub(super) fn register(key: u32) {
    with_own_mr(key, |mr| mr.valid = true);
}

/// Says whether the key was valid.
pub(super) fn invalidate(pd: *mut ib_pd, key: u32) -> bool {
    let invalidate = |mr: &mut Mr| {
        let valid = mr.valid && (mr.pd, mr.key) == (pd, key);
        if valid {
            (mr.valid, mr.holds) = (false, Vec::new());
        }
        valid
    };
    with_mr(key, invalidate) == Some(true)
}

/// The queue pair of `pd` is gone, so nobody can use its keys.
pub(super) fn revoke(pd: *mut ib_pd) {
    KEYS.with_borrow_mut(|keys| {
        for mr in keys.mrs.values_mut().filter(|mr| mr.pd == pd) {
            if mr.valid {
                dice::note(Seen::KeysValidAtTeardown);
            }
            (mr.valid, mr.holds) = (false, Vec::new());
        }
    });
}

/// Copies between `bytes` and `holds` from `offset` on, and says whether they are long enough.
pub(super) fn copy(
    holds: &[Hold],
    mut offset: usize,
    mut bytes: &mut [u8],
    direction: u32,
) -> bool {
    for hold in holds {
        let skip = offset.min(hold.len);
        let (part, rest) = bytes.split_at_mut(bytes.len().min(hold.len - skip));
        hold.copy(skip, part, direction);
        (offset, bytes) = (offset - skip, rest);
    }
    bytes.is_empty()
}

/// The peer's RDMA Read or Write. Says whether its key allows it.
pub(super) fn access(
    pd: *mut ib_pd,
    key: u32,
    address: u64,
    bytes: &mut [u8],
    direction: u32,
) -> bool {
    if key == GLOBAL_KEY {
        return copy(
            &[Hold::new(address, bytes.len(), direction, Reach::Key)],
            0,
            bytes,
            direction,
        );
    }
    let access = |mr: &mut Mr| {
        (mr.valid && (mr.pd, mr.key, mr.direction) == (pd, key, direction) && address >= mr.iova)
            && copy(&mr.holds, (address - mr.iova) as usize, bytes, direction)
    };
    with_mr(key, access) == Some(true)
}
