// SPDX-License-Identifier: GPL-2.0

//! A message on its way out.

use super::dma::{audit, Direction, Mapping};
use super::{scatter::hold, Adapter};
use crate::marshal::limits::SEND_SGES;
use crate::marshal::xdr::{Overflow, Writer};
use crate::sys::{c, memory::Bytes, memory::Effort, span::Span, to_int};
use core::{array, ptr};
use kernel::{prelude::*, sync::Arc};

/// Below this, copying a payload is cheaper than mapping it.
const GATHER_THRESHOLD: usize = 512;

/// A mapped page that the message holds a reference to.
struct Attachment {
    page: *mut c::page,
    mapping: Mapping,
}

/// A buffer that is mapped for good, and some payload pages that are sent from where they are.
///
/// The message owns all that it sends, so the RPC need not wait for its Send to complete.
pub(crate) struct Outgoing {
    bytes: Bytes,
    mapping: Mapping,
    len: usize,
    attachments: [Option<Attachment>; SEND_SGES - 2],
    /// The bytes in the attachments, and the offset in the buffer that they are sent at.
    attached: usize,
    attached_at: usize,
    max_attachments: usize,
    invalidate: Option<u32>,
    request: c::ib_send_wr,
    sges: [c::ib_sge; SEND_SGES],
    adapter: Arc<Adapter>,
}

// SAFETY: The pointers are page references, which any task may drop, or point into `self`.
unsafe impl Send for Outgoing {}

impl Outgoing {
    pub(super) fn new(
        adapter: &Arc<Adapter>,
        size: usize,
        sges: usize,
        effort: Effort,
    ) -> Result<KBox<Self>> {
        let bytes = Bytes::new(size, effort, adapter.node())?;
        let message = Self {
            // SAFETY: The memory and the mapping stay together until `drop`.
            mapping: unsafe { adapter.map_bytes(&bytes, Direction::ToDevice) }?,
            bytes,
            len: size,
            attachments: Default::default(),
            attached: 0,
            attached_at: 0,
            max_attachments: sges.min(SEND_SGES).saturating_sub(2),
            invalidate: None,
            request: Default::default(),
            sges: array::from_fn(|_| Default::default()),
            adapter: adapter.clone(),
        };
        let mut message = KBox::new(message, effort.flags())?;
        // SAFETY: It has not been posted.
        unsafe { message.reset() };
        Ok(message)
    }

    pub(super) fn belongs_to(&self, adapter: &Arc<Adapter>) -> bool {
        Arc::ptr_eq(&self.adapter, adapter)
    }

    /// The size of the message so far.
    pub(crate) fn len(&self) -> usize {
        self.len.saturating_add(self.attached)
    }

    fn room(&mut self) -> &mut [u8] {
        audit!(self.adapter, cpu_uses(self.mapping, self.bytes.len()));
        let end = self.bytes.len().saturating_sub(self.attached);
        self.bytes
            .as_mut_slice()
            .get_mut(self.len..end)
            .unwrap_or_default()
    }

    /// Adds what `write` puts at the start of the free room. It gives the number of bytes.
    fn append<E>(&mut self, write: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result {
        let room = self.room();
        let written = write(room).map_err(|_| EMSGSIZE)?.min(room.len());
        self.len = self.len.saturating_add(written);
        Ok(())
    }

    /// Adds the words that `encode` writes.
    pub(crate) fn encode(
        &mut self,
        encode: impl FnOnce(&mut Writer<'_>) -> Result<(), Overflow>,
    ) -> Result {
        self.append(|room| Writer::fill(room, encode))
    }

    /// Adds a copy of `span`.
    pub(crate) fn copy(&mut self, span: Span<'_>) -> Result {
        self.append(|room| match span.read(room) {
            copied if copied == span.len() => Ok(copied),
            _ => Err(()),
        })
    }

    /// Adds `span`, without copying its pages if that can be done. Gives the bytes of them that
    /// were copied.
    pub(crate) fn gather(&mut self, span: Span<'_>) -> Result<usize> {
        if span.paged_len() < GATHER_THRESHOLD || self.attached > 0 {
            return self.copy(span).map(|()| span.paged_len());
        }
        let [head, pages, tail] = span.split();
        self.copy(head)?;
        let copied = match self.attach(pages) {
            Some(()) => 0,
            None => {
                self.detach();
                self.copy(pages)?;
                pages.len()
            }
        };
        self.copy(tail).map(|()| copied)
    }

    fn attach(&mut self, mut pages: Span<'_>) -> Option<()> {
        let count = pages.fragment_count();
        if count > self.max_attachments || pages.len() > self.room().len() {
            return None;
        }
        self.attached = pages.len();
        self.attached_at = self.len;
        for slot in self.attachments.iter_mut().take(count) {
            let fragment = pages.take_fragment().filter(hold)?;
            let page = fragment.page;
            // SAFETY: The reference keeps the page until `detach` has unmapped it.
            match unsafe { self.adapter.map(fragment, Direction::ToDevice) } {
                Ok(mapping) => *slot = Some(Attachment { page, mapping }),
                Err(_) => {
                    // SAFETY: `hold` took this reference.
                    unsafe { c::rrs_put_page(page) };
                    return None;
                }
            }
        }
        Some(())
    }

    /// Lets the pages go. The message is never posted while it can be borrowed.
    fn detach(&mut self) {
        self.attached = 0;
        for attachment in self.attachments.iter_mut().map_while(Option::take) {
            // SAFETY: The mapping and the reference are the attachment's, and it is not posted.
            unsafe {
                self.adapter.unmap(attachment.mapping);
                c::rrs_put_page(attachment.page);
            }
        }
    }

    /// Makes the peer's device invalidate `key` when the message arrives.
    pub(crate) fn invalidate(&mut self, key: Option<u32>) {
        self.invalidate = key;
    }

    pub(super) fn has_pages(&self) -> bool {
        self.attached > 0
    }

    /// Empties the message.
    ///
    /// # Safety
    ///
    /// The device must have finished with it.
    pub(super) unsafe fn reset(&mut self) {
        self.detach();
        // SAFETY: The mapping is ours, and the device has finished with it.
        unsafe { self.adapter.sync_for_cpu(self.mapping, self.bytes.len()) };
        self.len = 0;
        self.invalidate = None;
    }

    /// Hands the message to the device, and gives the work request that sends it.
    pub(super) fn request(&mut self) -> *mut c::ib_send_wr {
        // SAFETY: The mapping is ours, and the message has not been posted yet.
        unsafe { self.adapter.sync_for_device(self.mapping, self.len) };

        let (mut sges, mut count) = (self.sges.iter_mut(), 0usize);
        let mut add = |mapping, offset, len| {
            if let Some(sge) = (len > 0).then(|| sges.next()).flatten() {
                *sge = self.adapter.sge(mapping, offset, len);
                audit!(self.adapter, device_uses(sge, Direction::ToDevice));
                count = count.wrapping_add(1);
            }
        };
        let split = if self.attached > 0 {
            self.attached_at
        } else {
            self.len
        };
        add(self.mapping, 0, split);
        for attachment in self.attachments.iter().map_while(Option::as_ref) {
            add(attachment.mapping, 0, attachment.mapping.len);
        }
        add(self.mapping, split, self.len.saturating_sub(split));

        self.request.next = ptr::null_mut();
        self.request.sg_list = self.sges.as_mut_ptr();
        self.request.num_sge = to_int(count);
        self.request.ex.invalidate_rkey = self.invalidate.unwrap_or(0);
        self.request.opcode = match self.invalidate {
            Some(_) => c::IB_WR_SEND_WITH_INV,
            None => c::IB_WR_SEND,
        };
        &raw mut self.request
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.detach();
        // SAFETY: The Send Queue drops a posted message only after the queue pair is gone.
        unsafe { self.adapter.unmap(self.mapping) };
    }
}
