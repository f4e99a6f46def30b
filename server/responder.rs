// SPDX-License-Identifier: GPL-2.0

//! The state of an accepted connection, and its life.
//!
//! A call goes through up to three queues: it waits for pages, its Read chunks are fetched, and it
//! waits for a thread. A message wakes a thread, which polls for it; the completion job takes
//! over when Reads complete. So no thread ever waits for the client.

use super::backchannel::Callbacks;
use super::request::Request;
use super::sysctls::{Counters, COUNTERS};
use crate::buffer::{PagePool, Spares};
use crate::marshal::credits::{Grant, SERVER_REVERSE};
use crate::marshal::{limits::MAX_PAYLOAD, private_data::Terms};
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
    pub(super) service: Service,
    /// No reply waits for room in the Send Queue.
    pub(super) writable: Arc<Atomic<bool>>,
}

pub(super) struct Responder {
    pub(super) peer: Arc<Peer>,
    pub(super) terms: Terms,
    pub(super) grant: Grant,
    /// The most unanswered calls that are tolerated.
    pub(super) max_calls: usize,
    pub(super) waiting: Fifo<KBox<Held<Request>>>,
    pub(super) fetching: Fifo<KBox<Held<Request>>>,
    pub(super) ready: Fifo<KBox<Held<Request>>>,
    pub(super) spares: Spares<Held<Request>>,
    pub(super) pool: PagePool,
    /// The pages of the calls in `fetching` and `ready`.
    pub(super) read_pages: usize,
    pub(super) callbacks: Callbacks,
    pub(super) counters: Arc<Counters>,
    /// The waits for Send Queue room that have been added to `counters`.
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
    pub(super) fn new(peer: Arc<Peer>, terms: Terms, credits: usize) -> Result<Self> {
        let max_calls = credits.saturating_add(SERVER_REVERSE);
        Ok(Self {
            peer,
            terms,
            grant: Grant::new(credits),
            max_calls,
            waiting: Fifo::with_capacity(max_calls)?,
            fetching: Fifo::with_capacity(max_calls)?,
            ready: Fifo::with_capacity(max_calls)?,
            spares: Spares::new(max_calls)?,
            pool: PagePool::default(),
            read_pages: 0,
            callbacks: Callbacks::new(),
            counters: COUNTERS.get()?,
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
        self.read_pages = self.read_pages.saturating_sub(request.pages.len());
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
            self.pool.reclaim(&mut request.pages);
        }
        self.spares.put(request);
    }

    /// Posts what is queued, and keeps threads off the connection while some of it has to wait.
    /// Says whether it all went.
    pub(super) fn flush(&mut self, endpoint: &mut Endpoint) -> bool {
        endpoint.flush();
        let writable = !endpoint.is_backlogged();
        if writable != self.peer.writable.load(Relaxed) {
            self.peer.writable.store(writable, Relaxed);
            let waits = core::mem::replace(&mut self.waits, endpoint.counters.waits);
            self.counters
                .sq_starve
                .add(to_usize(self.waits.wrapping_sub(waits)));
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
        write!(f, " read_pages={}", self.read_pages)?;
        write!(f, " callbacks={}", u8::from(self.callbacks.are_bound()))
    }
}

impl Role for Responder {
    fn service(&mut self, endpoint: &mut Endpoint) -> bool {
        while endpoint.completed().is_some() {
            self.fetched(endpoint);
        }
        // A client that does not take its replies gets no more work done.
        self.flush(endpoint) && self.receive(endpoint)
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
        }
        if now.since(self.second) >= 1000 {
            self.second = now;
            self.grant.second_passed();
            if !core::mem::take(&mut self.reading) {
                self.pool.trim(MAX_PAYLOAD);
            }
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
            self.pool.trim(0);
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
