// SPDX-License-Identifier: GPL-2.0

//! The state of an accepted connection, and its life.
//!
//! A call goes through up to three queues: it waits for pages, its Read chunks are fetched, and it
//! waits for a thread. One without Read chunks skips the first two, unless its order matters.
//! A message wakes a thread, which polls for it; the completion job takes over when Reads complete.
//! So no thread ever waits for the client.

use super::backchannel::Callbacks;
use super::{connection::Server, memory::Memory, privilege::Evidence, request::Request};
use crate::buffer::Spares;
use crate::marshal::credits::{Grant, SERVER_REVERSE};
use crate::marshal::limits::MAX_PAYLOAD;
use crate::marshal::private_data::{Lineage, Terms};
use crate::sunrpc::{Held, Service};
use crate::sys::{fifo::Fifo, log, registry, time::Moment, to_usize, trace};
use crate::verbs::{Endpoint, Reason, Role};
use core::{fmt, net::SocketAddr};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::Arc,
};

/// The period of the timer while anything is in progress, and while there is memory to give back.
const BUSY_TICK_MS: u32 = 100;
const IDLE_TICK_MS: u32 = 1000;

/// A client whose device takes no transfer for this long is gone.
const STALL_MS: u32 = 30_000;

/// The same, while others wait for the memory that it holds. It sends its calls again.
const STALL_IN_THE_WAY_MS: u32 = 3000;

/// A call that nfsd has dropped is only sent again on a new connection, or after a long timeout.
/// So the connection is closed once it has been idle for this long.
const DROPPED_MS: u32 = 2000;

/// The idle time after which all spare memory is freed.
const TRIM_MS: u32 = 30_000;

/// What is known of a connection without its lock.
pub(super) struct Peer {
    pub(super) id: u32,
    pub(super) net: u32,
    pub(super) address: SocketAddr,
    pub(super) lineage: Option<Lineage>,
    pub(super) evidence: Evidence,
    pub(super) service: Service,
    pub(super) server: Arc<Server>,
    /// nfsd has chosen this connection for its callbacks.
    pub(super) has_callbacks: Atomic<bool>,
    /// The client takes its replies fast enough to be sent more.
    pub(super) writable: Arc<Atomic<bool>>,
}

pub(super) struct Responder {
    pub(super) peer: Arc<Peer>,
    pub(super) terms: Terms,
    pub(super) grant: Grant,
    pub(super) waiting: Fifo<KBox<Held<Request>>>,
    pub(super) fetching: Fifo<KBox<Held<Request>>>,
    pub(super) ready: Fifo<KBox<Held<Request>>>,
    pub(super) spares: Spares<Held<Request>>,
    pub(super) memory: Memory,
    pub(super) callbacks: Callbacks,
    /// The waits for Send Queue room that have been added to the server's count.
    waits: u64,
    /// A message has come or gone since the last tick.
    pub(super) active: bool,
    /// A Read chunk has been fetched in this second. Otherwise only one call's pages are kept.
    pub(super) reading: bool,
    /// When the connection fell idle, unless it has been trimmed since.
    idle_since: Option<Moment>,
    second: Moment,
    /// A thread is polling, and will take the first call.
    polling: bool,
    /// nfsd has dropped a call.
    dropped: bool,
}

impl Responder {
    pub(super) fn new(
        peer: Arc<Peer>,
        endpoint: &Endpoint,
        terms: Terms,
        credits: usize,
    ) -> Result<Self> {
        let max_calls = credits.saturating_add(SERVER_REVERSE);
        let owner = (peer.net, peer.address.ip());
        Ok(Self {
            memory: Memory::new(&peer.server.budgets, owner, &endpoint.signals().job)?,
            peer,
            terms,
            grant: Grant::new(credits),
            waiting: Fifo::with_capacity(max_calls)?,
            fetching: Fifo::with_capacity(max_calls)?,
            ready: Fifo::with_capacity(max_calls)?,
            spares: Spares::new(max_calls)?,
            callbacks: Callbacks::new(),
            waits: 0,
            active: false,
            reading: false,
            idle_since: None,
            second: Moment::now(),
            polling: false,
            dropped: false,
        })
    }

    /// Queues a complete call for a thread.
    pub(super) fn make_ready(&mut self, request: KBox<Held<Request>>) {
        // Each queue has room for all the calls that are tolerated.
        let _ = self.ready.push(request);
        if self.ready.len() == 1 && !self.polling {
            self.peer.service.set_readable(true);
        }
    }

    /// Whether a thread that comes for a call must poll, because it would leave none. The flag is
    /// cleared first: the doorbell sets it without the lock.
    pub(super) fn runs_dry(&mut self) -> bool {
        self.polling = self.ready.len() <= 1;
        if self.polling {
            self.peer.service.set_readable(false);
        }
        self.polling
    }

    /// The next call for a thread.
    pub(super) fn hand_over(&mut self, endpoint: &mut Endpoint) -> Option<KBox<Held<Request>>> {
        let request = self.ready.pop();
        if core::mem::take(&mut self.polling) && !self.ready.is_empty() {
            self.peer.service.set_readable(true);
        }
        let request = request?;
        self.memory.taken(&request.pages);
        self.start_reads(endpoint);
        Some(request)
    }

    /// Takes back a call that has been answered, or never will be.
    pub(super) fn release(&mut self, endpoint: &mut Endpoint, mut request: KBox<Held<Request>>) {
        if !request.notes.settled {
            self.grant.settled();
            (self.dropped, self.active) = (true, true);
        }
        if let Some(message) = request.message.take() {
            endpoint.recycle(message);
        }
        if !request.pages.is_empty() {
            self.memory.reclaim(&mut request.pages);
        }
        self.spares.put(request);
    }

    /// Posts what is queued, and keeps threads off the connection while some of it has to wait, or
    /// its replies hold too much memory. Says whether it can take more.
    pub(super) fn flush(&mut self, endpoint: &mut Endpoint) -> bool {
        endpoint.flush();
        let owing = !self.memory.charge_replies(endpoint.outgoing_bytes()) && endpoint.is_busy();
        if owing {
            endpoint.await_progress();
        }
        let writable = !endpoint.is_backlogged() && !owing;
        if writable != self.peer.writable.load(Relaxed) {
            self.peer.writable.store(writable, Relaxed);
            let waits = core::mem::replace(&mut self.waits, endpoint.counters.waits);
            (self.peer.server.counters.sq_starve).add(to_usize(self.waits.wrapping_sub(waits)));
            // Also with no call ready: sunrpc may have a deferred one.
            if writable {
                self.peer.service.set_readable(true);
            }
        }
        writable
    }

    pub(super) fn report(&self, endpoint: &Endpoint, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (grant, counters) = (&self.grant, &endpoint.counters);
        write!(f, " state=connected {}", self.terms)?;
        write!(
            f,
            " credits={} in_flight={}",
            grant.target(),
            grant.unanswered()
        )?;
        endpoint.report(f)?;
        write!(
            f,
            " rdma_reads={} rdma_writes={}",
            counters.reads, counters.writes
        )?;
        write!(f, " read_pages={}", self.memory.filled_pages())?;
        write!(f, " proven={}", u8::from(self.memory.is_proven()))?;
        write!(
            f,
            " callbacks={}",
            u8::from(self.peer.has_callbacks.load(Relaxed))
        )
    }
}

impl Role for Responder {
    fn service(&mut self, endpoint: &mut Endpoint) -> bool {
        while endpoint.completed().is_some() {
            self.fetched(endpoint);
        }
        // A client that does not take its replies gets no more work done.
        if self.flush(endpoint) {
            self.receive(endpoint);
        }
        self.start_reads(endpoint);
        self.flush(endpoint)
    }

    fn period(&self, endpoint: &Endpoint) -> Option<u32> {
        match self.active || endpoint.is_busy() || !self.waiting.is_empty() {
            true => Some(BUSY_TICK_MS),
            false if self.idle_since.is_some() => Some(IDLE_TICK_MS),
            false => (self.callbacks.next_probe(Moment::now())).map(|ms| ms.max(BUSY_TICK_MS)),
        }
    }

    fn tick(&mut self, endpoint: &mut Endpoint, now: Moment, stalled: u32) {
        if stalled >= STALL_MS {
            endpoint.fail(Reason::Other("the client has stopped taking transfers"));
        } else if stalled >= STALL_IN_THE_WAY_MS && self.memory.is_in_the_way() {
            endpoint.fail(Reason::Other(
                "the client takes no transfers, and others need its memory",
            ));
        }
        if now.since(self.second) >= 1000 {
            self.second = now;
            let reading = core::mem::take(&mut self.reading);
            (self.memory).trim(if reading { usize::MAX } else { MAX_PAYLOAD });
            self.memory.trim_replies(endpoint.outgoing_bytes());
        }
        self.callbacks.watch(endpoint, now, self.active);
        if core::mem::take(&mut self.active) || self.grant.unanswered() > 0 {
            self.idle_since = Some(now);
        }
        let idle = self.idle_since.map_or(0, |since| now.since(since));
        if self.dropped && idle >= DROPPED_MS {
            endpoint.fail(Reason::Other("the service dropped a call"));
        }
        if idle >= TRIM_MS {
            self.idle_since = None;
            self.memory.trim(0);
            self.spares.trim();
            endpoint.trim();
        }
    }

    fn closed(self, reason: Reason) {
        let Peer {
            id, net, address, ..
        } = *self.peer;
        self.peer.service.close();
        trace::svcrdma_disconnect(id, &address, &reason);
        if reason == Reason::DeviceRemoved {
            trace::svcrdma_device_removal(id, &address, &reason);
        }
        if !matches!(reason, Reason::Closed | Reason::Disconnected) && !reason.is_flush() {
            log::server(format_args!(
                "closed the connection from {address}: {reason}"
            ));
        }
        registry::remember(format_args!(
            "id={id} role=server net={net} state=closed remote={address} last_disconnect=\"{reason}\""
        ));
    }
}
