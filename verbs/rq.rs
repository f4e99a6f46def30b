// SPDX-License-Identifier: GPL-2.0

//! The Receive Queue and its buffers.

use super::cq::{self, Cq};
use super::mapping::{DmaDirection, Mapping};
use super::{dma::audit, Domain, EpConfig, Reason, Side};
use crate::sys::{c, fifo::Fifo, memory::Bytes, memory::Gfp, pool::reserved, to_usize, trace};
use core::{array, ptr};
use kernel::{
    error::to_result,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::Arc,
};

/// The most Receives in one post.
const CHAIN: usize = 8;

struct RecvMemory {
    bytes: Bytes,
    mapping: Mapping,
    /// The serial number of the queue whose mapping this is.
    queue: u64,
}

/// A received message.
///
/// It owns its memory but not the mapping, which stays with the queue. So a message can outlive
/// its connection, and whoever holds one does not delay the removal of a device.
pub(crate) struct RecvBuf {
    buffer: RecvMemory,
    len: usize,
    invalidated: Option<u32>,
    /// The last Send Queue operation that had been posted when it came. It answers no later one.
    pub(super) follows: u64,
}

impl RecvBuf {
    pub(crate) fn bytes(&self) -> &[u8] {
        self.buffer
            .bytes
            .as_slice()
            .get(..self.len)
            .unwrap_or_default()
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.buffer
            .bytes
            .as_mut_slice()
            .get_mut(..self.len)
            .unwrap_or_default()
    }
}

/// # Invariants
///
/// The device may write only to the buffers in `posted`. `mappings` has the mapping of each buffer
/// that was made with this `serial`, and `spare` has room for all of those buffers.
pub(super) struct RecvQueue {
    pub(super) cq: Cq,
    /// In the order of posting, which is the order of completion.
    posted: Fifo<RecvMemory>,
    spare: KVec<RecvMemory>,
    mappings: KVec<Mapping>,
    completed: u64,
    serial: u64,
    size: usize,
    depth: usize,
    side: Side,
    domain: Arc<Domain>,
}

impl RecvQueue {
    pub(super) fn new(domain: &Arc<Domain>, config: &EpConfig, vector: u32) -> Result<Self> {
        // The number only has to be unique.
        static SERIAL: Atomic<u64> = Atomic::new(0);
        let depth = config.queues.receive_depth;
        Ok(Self {
            cq: Cq::new(domain, cq::CqKind::Receive, depth, vector)?,
            posted: Fifo::with_capacity(depth)?,
            spare: KVec::new(),
            mappings: KVec::new(),
            completed: 0,
            serial: SERIAL.fetch_add(1, Relaxed),
            size: config.receive_size,
            depth,
            side: config.side,
            domain: domain.clone(),
        })
    }

    pub(super) fn posted(&self) -> usize {
        self.posted.len()
    }

    #[cold]
    fn allocate(&mut self, gfp: Gfp) -> Result<RecvMemory> {
        // Room for every buffer to be spare at once, so that recycling cannot fail.
        let others = self.mappings.len().saturating_sub(self.spare.len());
        self.spare.reserve(others.saturating_add(1), gfp.flags())?;
        self.mappings.reserve(1, gfp.flags())?;
        let bytes = Bytes::new(self.size, gfp, self.domain.device().node())?;
        // SAFETY: The device uses the memory only while it is in `posted`.
        let mapping = unsafe { self.domain.map_bytes(&bytes, DmaDirection::FromDevice) }?;
        reserved(self.mappings.push_within_capacity(mapping));
        Ok(RecvMemory {
            bytes,
            mapping,
            queue: self.serial,
        })
    }

    /// Posts Receives until there are `target`, or until memory is short.
    ///
    /// # Safety
    ///
    /// `qp` must be this queue's queue pair, and must be destroyed before the queue is dropped.
    pub(super) unsafe fn fill(&mut self, qp: *mut c::ib_qp, target: usize, gfp: Gfp) -> Result {
        let target = target.min(self.depth);
        let mut sges: [c::ib_sge; CHAIN] = array::from_fn(|_| Default::default());
        let mut requests: [c::ib_recv_wr; CHAIN] = array::from_fn(|_| Default::default());
        loop {
            let (mut first, mut last) = (ptr::null_mut(), ptr::null_mut::<c::ib_recv_wr>());
            for (request, sge) in requests.iter_mut().zip(&mut sges) {
                if self.posted.len() >= target {
                    break;
                }
                let Some(buffer) = self.spare.pop().or_else(|| self.allocate(gfp).ok()) else {
                    break;
                };
                *sge = self.domain.sge(buffer.mapping, 0, self.size);
                self.posted.push(buffer).map_err(|_| ENOSPC)?;
                audit!(self.domain, device_uses(sge, DmaDirection::FromDevice));
                audit!(self.domain, queue_holds(self.posted.len(), self.depth));
                request.next = ptr::null_mut();
                request.__bindgen_anon_1.wr_id =
                    self.completed.wrapping_add(self.posted.len() as u64);
                request.sg_list = sge;
                request.num_sge = 1;
                let request = ptr::from_mut(request);
                match last.is_null() {
                    true => first = request,
                    // SAFETY: `last` is the request before this one in the array.
                    false => unsafe { (*last).next = request },
                }
                last = request;
            }
            if first.is_null() {
                return Ok(());
            }
            // SAFETY: The chain is valid, and its buffers stay in `posted` until they complete or
            // the queue pair is gone, however much of it is accepted.
            to_result(unsafe { c::rrs_post_recv(qp, first) })?;
        }
    }

    /// The next message, if one has come. The Send Queue has `posted` this many operations.
    pub(super) fn poll(&mut self, posted: u64) -> Result<Option<RecvBuf>, Reason> {
        let Some(entry) = self.cq.poll() else {
            return Ok(None);
        };
        let good = entry.status == c::IB_WC_SUCCESS;
        let len = if good {
            to_usize(entry.byte_len).min(self.size)
        } else {
            0
        };
        match self.side {
            Side::Client => trace::xprtrdma_wc_receive(self.domain.conn_id, entry.status, len),
            Side::Server => trace::svcrdma_wc_recv(self.domain.conn_id, entry.status, len),
        }
        if !good {
            return Err(Reason::Completion(entry.status));
        }
        let expected = self.completed.wrapping_add(1);
        let buffer = (cq::number(entry) == expected)
            .then(|| self.posted.pop())
            .flatten();
        let buffer = buffer.ok_or(Reason::Other("the device completed a Receive out of order"))?;
        self.completed = expected;

        let with_key = entry.wc_flags.unsigned_abs() & c::IB_WC_WITH_INVALIDATE != 0;
        // SAFETY: Both members of the union are plain words.
        let invalidated = with_key.then_some(unsafe { entry.ex.invalidate_rkey });
        // SAFETY: The mapping is this queue's, and its Receive has completed.
        unsafe { self.domain.sync_for_cpu(buffer.mapping, len) };
        audit!(self.domain, cpu_uses(buffer.mapping, len));
        Ok(Some(RecvBuf {
            buffer,
            len,
            invalidated,
            follows: posted,
        }))
    }

    /// Whether `message` came through this queue.
    pub(super) fn owns(&self, message: &RecvBuf) -> bool {
        message.buffer.queue == self.serial
    }

    /// The key on this queue's connection that the arrival of `message` made invalid.
    pub(super) fn invalidated_by(&self, message: &RecvBuf) -> Option<u32> {
        message.invalidated.filter(|_| self.owns(message))
    }

    pub(super) fn recycle(&mut self, message: RecvBuf) {
        if self.owns(&message) {
            let RecvBuf { buffer, len, .. } = message;
            // SAFETY: The mapping is this queue's, and the buffer is not posted.
            unsafe { self.domain.sync_for_device(buffer.mapping, len) };
            reserved(self.spare.push_within_capacity(buffer));
        }
    }
}

impl Drop for RecvQueue {
    fn drop(&mut self) {
        for &mapping in self.mappings.iter() {
            // SAFETY: The queue pair is gone, by the contract of `fill`.
            unsafe { self.domain.unmap_unsynced(mapping) };
        }
    }
}
