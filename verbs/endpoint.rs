// SPDX-License-Identifier: GPL-2.0

//! The endpoint: a queue pair, its completion queues, and all the memory posted to them.

use super::dma::Direction;
use super::send_queue::{Operation, SendQueue};
use super::short_reads::Guard;
use super::signals::{on_queue_event, Signals};
use super::{cq, recv_queue::RecvQueue};
use super::{Access, Adapter, ExposeError, Id, Message, Outgoing, Reason, Region, Window};
use crate::marshal::{chunks::Segment, limits::Queues};
use crate::sys::memory::{Effort, Page};
use crate::sys::{c, count, span::Span, to_u32, trace};
use core::fmt;
use kernel::{error::to_result, prelude::*, sync::Arc};

/// The most messages for one wake-up, so that a flood cannot keep a CPU.
const BUDGET: usize = 64;

/// Which set of tracepoints an endpoint uses.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Client,
    Server,
}

#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(crate) side: Side,
    /// Names the connection in tracepoints.
    pub(crate) conn: u32,
    pub(crate) queues: Queues,
    pub(crate) send_size: usize,
    pub(crate) receive_size: usize,
    pub(crate) transfer_pages: usize,
    pub(crate) transfer_mrs: usize,
    /// Whether the peer gets a key to all memory. That fails without the module parameter.
    pub(crate) global_key: bool,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) messages_sent: u64,
    pub(crate) messages_received: u64,
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,
    pub(crate) work_requests: u64,
    pub(crate) completions: u64,
    pub(crate) reads: u64,
    pub(crate) writes: u64,
    pub(crate) local_invalidations: u64,
    pub(crate) remote_invalidations: u64,
    /// Times that work has had to wait for room.
    pub(crate) waits: u64,
}

/// Dropping an endpoint disconnects it, which may sleep, and fences all that it has exposed.
///
/// A failure does not come back from the method that meets it. It is recorded in the signals,
/// which wake the endpoint's owner, and nothing is posted from then on.
pub(crate) struct Endpoint {
    qp: *mut c::ib_qp,
    sends: SendQueue,
    receives: RecvQueue,
    /// The messages that are left of the [`BUDGET`].
    budget: usize,
    /// For a device on which a Read may complete as a success with its data missing.
    read_guard: Option<Guard>,
    /// A message was too long for its Receive, which has ended the connection.
    pub(crate) overflowed: bool,
    pub(crate) counters: Counters,
    config: Config,
    adapter: Arc<Adapter>,
}

// SAFETY: Any task may post to the queue pair or destroy it.
unsafe impl Send for Endpoint {}

impl Endpoint {
    /// Makes the queues for an id whose route is resolved, or for that of a request.
    pub(crate) fn new(id: Id, config: &Config) -> Result<KBox<Self>, Reason> {
        let adapter = Adapter::new(id, config.conn, config.global_key);
        let adapter = adapter.map_err(Reason::at("allocating a protection domain"))?;
        let vector = cq::next_vector(&adapter);
        let sends = SendQueue::new(&adapter, config, vector)
            .map_err(Reason::at("making the Send Queue"))?;
        let receives = RecvQueue::new(&adapter, config, vector)
            .map_err(Reason::at("making the Receive Queue"))?;

        // The core adds the entries for the contexts that have MRs to what is asked for here.
        let added = config
            .transfer_mrs
            .saturating_mul(adapter.device().entries_per_transfer());
        let mut attr = c::ib_qp_init_attr {
            event_handler: Some(on_queue_event),
            qp_context: Arc::as_ptr(adapter.id.signals()).cast_mut().cast(),
            send_cq: sends.cq.as_ptr(),
            recv_cq: receives.cq.as_ptr(),
            cap: c::ib_qp_cap {
                max_send_wr: to_u32(config.queues.send_depth.saturating_sub(added)),
                max_recv_wr: to_u32(config.queues.receive_depth),
                max_send_sge: to_u32(config.queues.send_sges),
                max_recv_sge: 1,
                max_inline_data: 0,
                max_rdma_ctxs: to_u32(config.transfer_mrs),
            },
            sq_sig_type: c::IB_SIGNAL_REQ_WR,
            qp_type: c::IB_QPT_RC,
            ..Default::default()
        };
        let id = adapter.id.as_ptr();
        // SAFETY: The queues, the context and the protection domain outlive the queue pair, which
        // `drop` destroys first.
        let qp = to_result(unsafe { c::rdma_create_qp(id, adapter.pd(), &mut attr) });
        qp.map_err(Reason::at("making the queue pair"))?;
        let device = adapter.device();
        let read_sges = device.limits().max_sge_rd.min(config.queues.send_sges);
        let endpoint = Self {
            // SAFETY: The id is valid, and has its queue pair now.
            qp: unsafe { (*id).qp },
            sends,
            receives,
            budget: BUDGET,
            read_guard: (device.is_soft_roce())
                .then(|| Guard::new(read_sges.min(config.transfer_pages))),
            overflowed: false,
            counters: Counters::default(),
            config: *config,
            adapter,
        };
        KBox::new(endpoint, GFP_KERNEL).map_err(|_| Reason::Failed("making the endpoint", ENOMEM))
    }

    /// Connects, or accepts. `reads` is the depth of the server's RDMA Reads.
    pub(crate) fn establish(&mut self, private_data: &[u8], reads: u8) -> Result<(), Reason> {
        // SAFETY: The id has this endpoint's queue pair.
        unsafe { self.adapter.id.establish(private_data, reads) }
    }

    pub(crate) fn adapter(&self) -> &Arc<Adapter> {
        &self.adapter
    }

    pub(crate) fn signals(&self) -> &Arc<Signals> {
        self.adapter.id.signals()
    }

    /// Ends the connection.
    pub(crate) fn fail(&self, reason: Reason) {
        self.signals().fail(reason);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.signals().reason().is_some()
    }

    /// Makes sure of `wanted` posted Receives, by posting a batch more than that. Gives the number
    /// that are posted, which is lower if memory is short.
    pub(crate) fn post_receives(&mut self, wanted: usize, effort: Effort) -> usize {
        if self.receives.posted() < wanted && !self.has_failed() {
            let target = wanted
                .saturating_add(self.config.queues.receive_batch)
                .saturating_sub(1);
            // SAFETY: This is the queue's queue pair, which `drop` destroys first.
            if let Err(error) = unsafe { self.receives.fill(self.qp, target, effort) } {
                self.fail(Reason::Failed("posting to the Receive Queue", error));
            }
        }
        self.receives.posted()
    }

    /// The next message, if one had come when the endpoint was last woken. After a number of
    /// them the rest wait for the next wake-up.
    pub(crate) fn receive(&mut self) -> Option<Message> {
        self.budget = self.budget.checked_sub(1)?;
        let message = self
            .receives
            .poll(self.sends.ring.posted())
            .unwrap_or_else(|mut reason| {
                self.overflowed |= reason.is_overflow();
                // If the Send Queue has stopped the queue pair, it knows why.
                self.sends.cq.wake();
                while reason.is_flush() {
                    match self.sends.poll_once(&mut self.counters) {
                        Ok(true) => {}
                        Ok(false) => break,
                        Err(cause) => reason = cause,
                    }
                }
                self.fail(reason);
                None
            })?;
        count(&mut self.counters.messages_received, 1);
        count(&mut self.counters.bytes_received, message.bytes().len());
        Some(message)
    }

    /// Takes back the buffer of a message for later Receives.
    pub(crate) fn recycle(&mut self, message: Message) {
        self.receives.recycle(message);
    }

    /// Queues the message that `compose` makes, after the registrations of `window`, and gives its
    /// size. ENOMEM means that there is no room now, and that the endpoint will be woken.
    pub(crate) fn send(
        &mut self,
        window: Option<&mut Window>,
        compose: impl FnOnce(&mut Outgoing) -> Result,
    ) -> Result<usize> {
        let window = window.filter(|window| !window.is_empty());
        let regions = match &window {
            Some(window) if window.sent_as.is_some() || !window.belongs_to(&self.adapter) => {
                return Err(EINVAL)
            }
            Some(window) => window.len(),
            None => 0,
        };
        self.sends
            .reserve(regions.saturating_mul(2).saturating_add(1))?;
        let mut message = self.sends.take_send()?;
        let composed = compose(&mut message);
        // `compose` could have swapped it for another endpoint's.
        if !message.belongs_to(&self.adapter) {
            return Err(EINVAL);
        }
        if let Err(error) = composed {
            self.sends.restore(Operation::Send(message));
            return Err(error);
        }
        for region in window.iter().flat_map(|window| window.iter()) {
            if let Some(request) = region.register_request() {
                region.trace(trace::xprtrdma_mr_fastreg);
                self.sends.push(Operation::Register(request));
            }
        }
        let len = message.len();
        let number = self.sends.push(Operation::Send(message));
        if let Some(window) = window {
            window.sent_as = Some(number);
            self.sends.regions.exposed = self.sends.regions.exposed.wrapping_add(regions);
        }
        count(&mut self.counters.messages_sent, 1);
        count(&mut self.counters.bytes_sent, len);
        Ok(len)
    }

    /// Queues a transfer that only shows whether the peer's device still answers.
    pub(crate) fn probe(&mut self) {
        if !self.adapter.device().is_iwarp() && self.sends.reserve(1).is_ok() {
            self.sends.push(Operation::Probe);
        }
    }

    /// Adds a region to the pool.
    pub(crate) fn add_region(&mut self, region: KBox<Region>) {
        self.sends.regions.add(&self.adapter, region);
    }

    /// The regions that are free, those that are exposed, and all of them.
    pub(crate) fn regions(&self) -> (usize, usize, usize) {
        let regions = &self.sends.regions;
        (regions.free(), regions.exposed, regions.total)
    }

    /// Maps the front of `span` with one region, adds that to `window`, and tells `each` how the
    /// peer will name the bytes. `each` says whether it could take them. The top half of an MR's
    /// address comes from `label`.
    pub(crate) fn expose(
        &mut self,
        window: &mut Window,
        span: &mut Span<'_>,
        access: Access,
        label: u32,
        mut each: impl FnMut(Segment) -> bool,
    ) -> Result<(), ExposeError> {
        if window.sent_as.is_some() || !window.belongs_to(&self.adapter) {
            return Err(ExposeError::Unsuitable);
        }
        // A reference to its page would not keep a buffer on the stack.
        let borrowed = span.lender().is_none() && span.paged_len() < span.len();
        if borrowed && matches!(access, Access::Write) {
            return Err(ExposeError::Unsuitable);
        }
        let result = self
            .sends
            .regions
            .expose(window, span, access, label, &mut each);
        if result.is_err_and(|error| error != ExposeError::NoRegion) {
            // A region that is only half mapped must never be registered.
            self.discard(window);
        }
        result
    }

    /// Empties a window that has not been sent.
    pub(crate) fn discard(&mut self, window: &mut Window) {
        if window.sent_as.is_none() && window.belongs_to(&self.adapter) {
            while let Some(region) = window.pop() {
                self.sends.regions.restore(region);
            }
        }
    }

    /// Takes the memory in `window` away from the peer, whose `reply` may have done part of that.
    ///
    /// Gives `true` if that is done. Otherwise [`Endpoint::completed`] gives `tag` when it is,
    /// unless the connection ends first. A global key cannot be revoked: a reply is taken as the
    /// peer's word that it has finished, and without one the connection is ended.
    pub(crate) fn fence(&mut self, window: &mut Window, reply: Option<&Message>, tag: u32) -> bool {
        let Some(sent_as) = window.sent_as else {
            self.discard(window);
            return window.is_empty();
        };
        let reply = reply.filter(|reply| self.receives.owns(reply) && sent_as <= reply.follows);
        if !window.belongs_to(&self.adapter)
            || (reply.is_none() && window.iter().any(|region| region.key().is_none()))
        {
            self.fail(Reason::Other(
                "memory under the global key had to be taken back",
            ));
            return false;
        }
        // On iWARP only a local invalidation is ordered after the registration and all Reads.
        let invalidated = (reply.and_then(|reply| self.receives.invalidated_by(reply)))
            .filter(|_| !self.adapter.device().is_iwarp());
        let mut done = true;
        while let Some(region) = window.pop() {
            if region.key().is_some() && region.key() != invalidated {
                region.trace(trace::xprtrdma_mr_localinv);
                count(&mut self.counters.local_invalidations, 1);
                self.sends.push(Operation::Invalidate(region));
                done = false;
                continue;
            }
            if region.key().is_some() {
                region.trace(trace::xprtrdma_mr_reminv);
                count(&mut self.counters.remote_invalidations, 1);
            }
            // SAFETY: The registration has been posted, and the device has since invalidated this
            // key. Or the key is the global one, with which the administrator trusts the peer.
            unsafe { self.sends.regions.fenced(region) };
        }
        if !done {
            self.sends.tag_last(tag);
        }
        done
    }

    fn transfer(&mut self, direction: Direction, span: Span<'_>, mut remote: Segment) -> Result {
        let mut span = span.slice(0, remote.size());
        // An MR can have no gaps.
        let (pages, gaps) = (self.config.transfer_pages, self.config.transfer_mrs == 0);
        while span.len() > 0 {
            self.sends.reserve(1)?;
            let pages = pages.min(span.fragment_count());
            let mut transfer = self.sends.take_transfer(pages)?;
            if let Err(error) = transfer.fill(direction, &mut span, &mut remote, pages, gaps) {
                self.sends.restore(Operation::Transfer(transfer));
                return Err(error);
            }
            self.sends.push(Operation::Transfer(transfer));
        }
        Ok(())
    }

    /// Queues RDMA Writes of the first bytes of `span` to `remote`.
    pub(crate) fn write(&mut self, span: Span<'_>, remote: Segment) -> Result {
        self.transfer(Direction::ToDevice, span, remote)
    }

    /// Queues RDMA Reads of `remote` to `offset` in `pages`.
    pub(crate) fn read(&mut self, pages: &[Page], offset: usize, remote: Segment) -> Result {
        let Some(guard) = self.read_guard else {
            return self.transfer(Direction::FromDevice, sink(pages, offset, remote), remote);
        };
        guard.split(offset, remote).try_for_each(|(offset, part)| {
            guard.plant(sink(pages, offset, part));
            self.transfer(Direction::FromDevice, sink(pages, offset, part), part)
        })
    }

    /// Whether Reads that have completed must be checked with [`Endpoint::has_read`].
    pub(crate) fn doubts_reads(&self) -> bool {
        self.read_guard.is_some()
    }

    /// Whether the [`Endpoint::read`] with these arguments has brought all its data.
    pub(crate) fn has_read(&self, pages: &[Page], offset: usize, remote: Segment) -> bool {
        self.read_guard.is_none_or(|guard| {
            (guard.split(offset, remote)).all(|(at, part)| guard.is_whole(sink(pages, at, part)))
        })
    }

    /// Sees to it that the last queued request succeeds only if no response to the Reads so far
    /// was out of sequence, which covers those that are too short for a marker. The arguments are
    /// those of one of them that was not empty.
    ///
    /// One byte is read again, which nothing depends on. A transfer of no bytes will not do: after
    /// one, a soft-RoCE peer cannot repeat a response.
    pub(crate) fn confirm_reads(
        &mut self,
        pages: &[Page],
        offset: usize,
        remote: Segment,
    ) -> Result {
        let byte = Segment {
            length: 1,
            ..remote
        };
        match self.doubts_reads() {
            true => self.transfer(Direction::FromDevice, sink(pages, offset, byte), byte),
            false => Ok(()),
        }
    }

    /// Queues all the Sends and transfers that `queue` asks for, or none of them. With a `tag`,
    /// [`Endpoint::completed`] gives that when the last is done. Says whether there were any.
    pub(crate) fn batch(
        &mut self,
        tag: Option<u32>,
        queue: impl FnOnce(&mut Self) -> Result,
    ) -> Result<bool> {
        let before = self.sends.queued();
        queue(self).inspect_err(|_| self.sends.cancel(self.qp, before))?;
        let any = self.sends.queued() > before;
        if let Some(tag) = tag.filter(|_| any) {
            self.sends.tag_last(tag);
        }
        Ok(any)
    }

    /// Posts the queued work that there is room for.
    pub(crate) fn flush(&mut self) {
        if self.sends.waiting() > 0 && !self.has_failed() {
            // SAFETY: This is the queue's queue pair, and `drop` keeps the order.
            if let Err(reason) = unsafe { self.sends.flush(self.qp, &mut self.counters) } {
                self.fail(reason);
            }
        }
    }

    /// Whether work is waiting for room in the Send Queue.
    pub(crate) fn is_backlogged(&self) -> bool {
        self.sends.blocked
    }

    /// Whether the Send Queue has work whose end somebody will hear of.
    pub(crate) fn is_busy(&self) -> bool {
        self.sends.ring.completion_due() || self.sends.blocked
    }

    /// The memory that is held until the peer's device has taken it, beyond a small reserve.
    pub(crate) fn outgoing_bytes(&self) -> usize {
        self.sends.outgoing_bytes()
    }

    /// Has the next completion of the Send Queue wake the endpoint.
    pub(crate) fn await_progress(&mut self) {
        self.sends.starved = true;
    }

    /// A number that changes whenever the Send Queue makes progress.
    pub(super) fn progress(&self) -> u64 {
        self.sends.ring.retired()
    }

    /// Frees what the Send Queue has finished with, and gives the next tag that is due.
    pub(crate) fn completed(&mut self) -> Option<u32> {
        let tag = self.sends.poll(self.qp, &mut self.counters);
        tag.inspect_err(|&reason| self.fail(reason)).ok()?
    }

    /// Frees the spare memory that a burst has left.
    pub(crate) fn trim(&mut self) {
        self.sends.trim();
    }

    /// Makes the completion queues worth polling again.
    pub(super) fn wake(&mut self) {
        self.budget = BUDGET;
        self.sends.cq.wake();
        self.receives.cq.wake();
    }

    /// Asks for the interrupts that are needed. Gives `false` if there is work already.
    pub(super) fn arm(&mut self, receives: bool) -> bool {
        let sends_quiet = !self.sends.is_urgent() || self.sends.cq.arm();
        (!receives || self.receives.cq.arm()) && sends_quiet
    }

    /// Writes this endpoint's part of a line in debugfs.
    pub(crate) fn report(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.adapter.device();
        write!(f, " device={} port={}", device.name(), device.port())?;
        if let Ok(local) = self.adapter.id.local() {
            write!(f, " local={local}")?;
        }
        let counters = &self.counters;
        [
            ("max_credits", self.config.queues.credits as u64),
            ("send_queue", self.sends.ring.used() as u64),
            ("send_depth", self.config.queues.send_depth as u64),
            ("backlog", self.sends.waiting() as u64),
            ("receives", self.receives.posted() as u64),
            ("messages_sent", counters.messages_sent),
            ("messages_received", counters.messages_received),
            ("bytes_sent", counters.bytes_sent),
            ("bytes_received", counters.bytes_received),
            ("work_requests", counters.work_requests),
            ("completions", counters.completions),
        ]
        .into_iter()
        .try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}

/// The memory that a Read of `remote` fills.
fn sink(pages: &[Page], offset: usize, remote: Segment) -> Span<'_> {
    Span::of_pages(pages, usize::MAX).slice(offset, remote.size())
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let id = self.adapter.id.as_ptr();
        // SAFETY: The id and its queue pair are valid, and `&mut self` stops all posting. The first
        // call may fail on a connection that is already down. Once the queue pair is destroyed
        // the device touches nothing, so the fields can free their memory.
        unsafe {
            c::rdma_disconnect(id);
            self.sends.drain(self.qp, &mut self.counters);
            c::rdma_destroy_qp(id);
            self.adapter.set_quiet();
        }
    }
}
