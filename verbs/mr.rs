// SPDX-License-Identifier: GPL-2.0

//! Regions: memory that the peer may read or write.
//!
//! A region is free (in its endpoint's pool), mapped (in a [`Window`], and unknown to the peer),
//! exposed (in a window that has been sent) or being invalidated (in the Send Queue). It keeps its
//! memory until it is fenced, which is one of three events: the completion of a local
//! invalidation, a message that invalidated its key, or the end of the queue pair.

use super::dma::{audit, Direction};
use super::{scatter::Scatter, Adapter};
use crate::marshal::chunks::Segment;
use crate::sys::{c, log, memory::Effort, span::Span, to_u32, to_usize, trace};
use core::{mem, ptr};
use kernel::{
    error::from_err_ptr,
    page::{PAGE_MASK, PAGE_SIZE},
    prelude::*,
    sync::Arc,
    types::Opaque,
};

/// What the peer may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExposeError {
    /// There is no free region now.
    NoRegion,
    /// The device cannot map more memory now.
    NoMapping,
    /// The memory is in more pieces than the caller can describe, or cannot be mapped at all.
    Unsuitable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RegionKind {
    /// An MR that goes back to the pool after use.
    Pooled,
    /// An MR that is destroyed after one use.
    Once,
    /// No MR: the adapter's global key.
    Global,
}

pub(crate) struct Region {
    /// The next one in a window or in the pool.
    next: Option<KBox<Region>>,
    /// Null if the kind is `Global`.
    mr: *mut c::ib_mr,
    kind: RegionKind,
    pages: usize,
    gaps: bool,
    scatter: Scatter,
    mapped: Option<Direction>,
    /// The Send Queue points here while the region is in a window.
    register: Opaque<c::ib_reg_wr>,
    invalidate: c::ib_send_wr,
    adapter: Arc<Adapter>,
}

// SAFETY: Any task may use or deregister the MR; the work requests point only to it.
unsafe impl Send for Region {}

impl Region {
    /// Allocates a region for up to `pages` pages. This may sleep.
    pub(crate) fn new(
        adapter: &Arc<Adapter>,
        kind: RegionKind,
        pages: usize,
    ) -> Result<KBox<Self>> {
        let region = Self {
            next: None,
            mr: ptr::null_mut(),
            kind,
            pages,
            gaps: kind == RegionKind::Global || adapter.device().limits().gaps,
            scatter: Scatter::new(),
            mapped: None,
            register: Opaque::zeroed(),
            invalidate: Default::default(),
            adapter: adapter.clone(),
        };
        let mut region = KBox::new(region, GFP_KERNEL)?;
        region.scatter.reserve(pages, Effort::Wait)?;
        if kind != RegionKind::Global {
            let mr_type = if region.gaps {
                c::IB_MR_TYPE_SG_GAPS
            } else {
                c::IB_MR_TYPE_MEM_REG
            };
            region.mr =
                // SAFETY: The region holds the adapter, so the protection domain outlives the MR.
                from_err_ptr(unsafe { c::ib_alloc_mr(adapter.pd(), mr_type, to_u32(pages)) })?;
        }
        Ok(region)
    }

    /// The MR's current key, if the region has an MR.
    pub(super) fn key(&self) -> Option<u32> {
        // SAFETY: The MR is ours, and only `map` changes its key.
        (!self.mr.is_null()).then(|| unsafe { (*self.mr).rkey })
    }

    /// Maps as much of the front of `span` as fits, and tells `each` how the peer will name it.
    fn map(
        &mut self,
        span: &mut Span<'_>,
        access: Access,
        label: u32,
        each: &mut dyn FnMut(Segment) -> bool,
    ) -> Result<(), ExposeError> {
        let (direction, flags) = match access {
            Access::Read => (Direction::ToDevice, c::IB_ACCESS_REMOTE_READ),
            Access::Write => (
                Direction::FromDevice,
                c::IB_ACCESS_REMOTE_WRITE | c::IB_ACCESS_LOCAL_WRITE,
            ),
        };
        (self.scatter.fill(span, self.pages, self.gaps)).map_err(|_| ExposeError::Unsuitable)?;
        let (device, list) = (self.adapter.device().as_ptr(), self.scatter.as_ptr());
        // SAFETY: The list is filled, and keeps its memory until `unmap` has unmapped it.
        let count =
            unsafe { c::rrs_dma_map_sg(device, list, self.scatter.count(), direction.raw()) };
        if count <= 0 {
            return Err(ExposeError::NoMapping);
        }
        self.mapped = Some(direction);
        audit!(self.adapter, mapped(self.scatter.audited(direction)));

        let described = if self.mr.is_null() {
            let handle = self.adapter.global_key().ok_or(ExposeError::Unsuitable)?;
            (self.scatter.mapped().take(to_usize(count))).all(|(offset, length)| {
                each(Segment {
                    handle,
                    length,
                    offset,
                })
            })
        } else {
            // SAFETY: The MR is ours and invalid, and the list has `count` mapped entries.
            if unsafe { c::ib_map_mr_sg(self.mr, list, count, ptr::null_mut(), to_u32(PAGE_SIZE)) }
                != count
            {
                // The list fits the MR, so the driver is short of something.
                return Err(ExposeError::NoMapping);
            }
            // SAFETY: The MR is ours, and no Send Queue points to `register` of a free region.
            each(unsafe {
                // The address would show the peer where the memory is. Only its offset matters.
                (*self.mr).iova = u64::from(label) << 32 | ((*self.mr).iova & !PAGE_MASK as u64);
                c::rrs_next_key(self.mr);
                let request = &mut *self.register.get();
                request.wr.opcode = c::IB_WR_REG_MR;
                request.mr = self.mr;
                request.key = (*self.mr).rkey;
                request.access = crate::sys::to_int(to_usize(flags));
                Segment {
                    handle: request.key,
                    length: to_u32(self.scatter.bytes()),
                    offset: (*self.mr).iova,
                }
            })
        };
        described.then_some(()).ok_or(ExposeError::Unsuitable)
    }

    /// Gives the memory back to the CPU and to its owner. Every path that gets hold of a region
    /// outside a window or the Send Queue has fenced it, or never exposed it.
    fn unmap(&mut self) {
        if let Some(direction) = self.mapped.take() {
            self.trace(trace::xprtrdma_mr_unmap);
            audit!(self.adapter, unmapped(self.scatter.audited(direction)));
            let (device, list) = (self.adapter.device().as_ptr(), self.scatter.as_ptr());
            // SAFETY: `map` mapped this list on this device in this direction.
            unsafe { c::rrs_dma_unmap_sg(device, list, self.scatter.count(), direction.raw()) };
        }
        self.scatter.clear();
    }

    pub(super) fn trace(&self, event: fn(u32, u32, usize)) {
        event(
            self.adapter.conn,
            self.key().unwrap_or(0),
            self.scatter.bytes(),
        );
    }

    /// The work request that makes the key valid, if the region has an MR.
    pub(super) fn register_request(&self) -> Option<*mut c::ib_send_wr> {
        self.key().map(|_| self.register.get().cast())
    }

    /// The work request that makes the key invalid.
    pub(super) fn invalidate_request(&mut self) -> *mut c::ib_send_wr {
        self.invalidate.opcode = c::IB_WR_LOCAL_INV;
        self.invalidate.ex.invalidate_rkey = self.key().unwrap_or(0);
        &raw mut self.invalidate
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if !self.mr.is_null() {
            // SAFETY: The MR is ours, and no work request that names it can still run.
            unsafe { c::rrs_dereg_mr(mem::replace(&mut self.mr, ptr::null_mut())) };
        }
        self.unmap();
    }
}

/// A stack of regions that needs no allocation.
#[derive(Default)]
struct Stack {
    top: Option<KBox<Region>>,
    len: usize,
}

impl Stack {
    fn push(&mut self, mut region: KBox<Region>) {
        region.next = self.top.take();
        self.top = Some(region);
        self.len = self.len.wrapping_add(1);
    }

    fn pop(&mut self) -> Option<KBox<Region>> {
        let mut region = self.top.take()?;
        self.top = region.next.take();
        self.len = self.len.wrapping_sub(1);
        Some(region)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // One at a time, so that the depth of the kernel stack does not depend on ours.
        while self.pop().is_some() {}
    }
}

/// The regions of one message. They all belong to one endpoint.
///
/// Dropping a window that is exposed on a live queue pair leaks it, with the memory in it.
#[derive(Default)]
pub(crate) struct Window {
    regions: Stack,
    /// The number of the Send Queue operation that tells the peer of the regions.
    pub(super) sent_as: Option<u64>,
}

impl Window {
    pub(crate) fn is_empty(&self) -> bool {
        self.regions.len == 0
    }

    pub(super) fn len(&self) -> usize {
        self.regions.len
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Region> {
        core::iter::successors(self.regions.top.as_deref(), |region| region.next.as_deref())
    }

    pub(super) fn belongs_to(&self, adapter: &Arc<Adapter>) -> bool {
        self.iter()
            .next()
            .is_none_or(|region| Arc::ptr_eq(&region.adapter, adapter))
    }

    /// Takes out a region, which the caller must fence if the window has been sent.
    pub(super) fn pop(&mut self) -> Option<KBox<Region>> {
        let region = self.regions.pop();
        if self.is_empty() {
            self.sent_as = None;
        }
        region
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if self.sent_as.is_some() && self.iter().any(|region| !region.adapter.is_quiet()) {
            log::bug(format_args!("exposed memory was dropped; leaking it"));
            mem::forget(mem::take(&mut self.regions));
        }
    }
}

/// The regions of an endpoint.
#[derive(Default)]
pub(super) struct Regions {
    free: Stack,
    pub(super) total: usize,
    /// Those that are in a window that has been sent, or are being invalidated.
    pub(super) exposed: usize,
}

impl Regions {
    pub(super) fn free(&self) -> usize {
        self.free.len
    }

    pub(super) fn add(&mut self, adapter: &Arc<Adapter>, region: KBox<Region>) {
        if Arc::ptr_eq(&region.adapter, adapter) {
            self.total = self.total.wrapping_add(1);
            self.free.push(region);
        }
    }

    /// Maps the front of `span` with one free region, and adds that to `window`.
    pub(super) fn expose(
        &mut self,
        window: &mut Window,
        span: &mut Span<'_>,
        access: Access,
        label: u32,
        each: &mut dyn FnMut(Segment) -> bool,
    ) -> Result<(), ExposeError> {
        let mut region = self.free.pop().ok_or(ExposeError::NoRegion)?;
        // Packet analysers tell segments apart by their addresses.
        let label = label.wrapping_add(to_u32(window.len()));
        let result = region.map(span, access, label, each);
        window.regions.push(region);
        result
    }

    /// Takes back a region that was never exposed.
    pub(super) fn restore(&mut self, mut region: KBox<Region>) {
        region.unmap();
        match region.kind {
            RegionKind::Once => self.total = self.total.wrapping_sub(1),
            _ => self.free.push(region),
        }
    }

    /// Takes back an exposed region.
    ///
    /// # Safety
    ///
    /// The region must be fenced, and its registration must no longer be waiting to be posted.
    pub(super) unsafe fn fenced(&mut self, region: KBox<Region>) {
        self.exposed = self.exposed.wrapping_sub(1);
        self.restore(region);
    }
}
