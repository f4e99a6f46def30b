// SPDX-License-Identifier: GPL-2.0

//! A client's transport, which outlives its connections.

use super::backchannel::Callbacks;
use super::dialer::Dialer;
use super::paths::{Paths, Route};
use super::session::{Session, MOVED};
use super::stats::{Stat, Stats};
use super::sysctls;
use crate::marshal::credits::CLIENT_REVERSE;
use crate::marshal::limits::{Strategy, MAX_CREDITS, MAX_PAYLOAD};
use crate::marshal::{header::MIN_SIZE, private_data::MIN_INLINE};
use crate::sunrpc::{Class, ConnectLock, Offer, Setup, Statistics, Transport, Xprt};
use crate::sys::compat::ENOTCONN;
use crate::sys::registry::{self, Report};
use crate::sys::work::{Job, Lane};
use crate::sys::{log, memory::Effort, memory::Scope, net::Net, span::Span, trace};
use crate::verbs::{Endpoint, Link, Reason};
use core::{fmt, net::SocketAddr, num::NonZeroU64};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::{new_mutex, new_spinlock, Arc, Mutex, SpinLock},
};

/// How a connection ends whose server has kept a call too long.
pub(super) const OVERDUE: Reason = Reason::Other("an RPC timed out");

/// How a connection has ended.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub(super) reason: Reason,
    pub(super) route: Route,
    /// Calls that must not run twice have to be sent again.
    pub(super) ties: bool,
    /// Those of earlier connections no longer have to.
    pub(super) caught_up: bool,
    /// A call that it left unanswered needed larger packets than it has ever carried.
    pub(super) only_small: bool,
    pub(super) useful: bool,
    pub(super) lifetime: u32,
}

/// What is known of a transport's connections.
#[derive(Clone, Copy)]
pub(super) struct Status {
    pub(super) remote: SocketAddr,
    pub(super) local: Option<SocketAddr>,
    pub(super) connecting: bool,
    pub(super) connections: u64,
    /// The name of the last connection.
    pub(super) name: Option<NonZeroU64>,
    /// What the first connection settled on. NFS has sized its I/O to that.
    pub(super) strategy: Option<Strategy>,
    pub(super) max_payload: usize,
    /// The lower inline threshold of the last connection.
    pub(super) threshold: usize,
    pub(super) last_disconnect: Option<Reason>,
    pub(super) last_error: Option<Reason>,
}

pub(super) struct Shared {
    pub(super) link: Option<Arc<Link<Session>>>,
    pub(super) status: Status,
    /// News for the dialer.
    pub(super) request: Option<ConnectLock>,
    pub(super) loss: Option<Loss>,
    pub(super) caught_up: bool,
}

#[pin_data]
pub(super) struct Client {
    #[pin]
    pub(super) shared: SpinLock<Shared>,
    #[pin]
    dialer: Mutex<Dialer>,
    #[pin]
    pub(super) callbacks: Callbacks,
    pub(super) id: u32,
    pub(super) xprt: Xprt,
    pub(super) net: Net,
    pub(super) paths: Arc<Paths>,
    /// What the sysctls said at mount.
    pub(super) strategy: Strategy,
    pub(super) slots: usize,
    pub(super) stats: Stats,
    /// Runs the dialer, now and after a delay.
    pub(super) dial: Job,
    pub(super) alarm: Job,
    /// Does what the connection's own job must not wait for.
    pub(super) chores: Job,
    /// The calls have a session, so a server knows them again from any address.
    pub(super) moveable: Atomic<bool>,
    pub(super) alternative: Atomic<bool>,
}

impl Client {
    pub(super) fn link(&self) -> Option<Arc<Link<Session>>> {
        self.shared.lock().link.clone()
    }

    pub(super) fn status(&self) -> Status {
        self.shared.lock().status
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.status().remote
    }

    fn with<T>(&self, action: impl FnOnce(&mut Session, &mut Endpoint) -> T) -> Option<T> {
        self.link()?.with(action)
    }

    /// Runs `send` on the connection. sunrpc only reconnects a transport that it has been told of.
    fn transmit(&self, send: impl FnOnce(&mut Session, &mut Endpoint) -> Result) -> Result {
        let sent = self.with(send).unwrap_or(Err(ENOTCONN));
        if sent == Err(ENOTCONN) {
            self.xprt.disconnect();
        }
        sent
    }

    /// Whether the connection could move to another path.
    pub(super) fn has_alternative(&self) -> bool {
        self.alternative.load(Relaxed)
    }

    /// Has the dialer look for a better path.
    pub(super) fn review_path(&self, caught_up: bool) {
        self.shared.lock().caught_up = caught_up;
        self.dial.kick();
    }

    /// A READ or WRITE of `payload` bytes does not fit. If the mount's first transport chose that
    /// size, this one must find a device that carries it, and says so.
    pub(super) fn must_carry(&self, payload: usize) -> bool {
        let chosen_elsewhere = !self.xprt.is_main();
        let status = &mut self.shared.lock().status;
        let must = chosen_elsewhere && payload > status.max_payload && payload <= MAX_PAYLOAD;
        if must {
            (status.strategy, status.max_payload) = (None, payload);
        }
        must
    }

    pub(super) fn lost(&self, loss: Loss) {
        let (reason, address) = (loss.reason, self.address());
        trace::xprtrdma_disconnect(self.id, &address, &reason);
        if reason == Reason::DeviceRemoved {
            trace::xprtrdma_device_removal(self.id, &address, &reason);
        }
        if !matches!(reason, Reason::Closed | MOVED) {
            log::client(format_args!("connection to {address} lost: {reason}"));
        }
        let mut shared = self.shared.lock();
        (shared.status.last_disconnect, shared.loss, shared.caught_up) =
            (Some(reason), Some(loss), false);
        drop(shared);
        self.dial.kick();
        if reason != Reason::Closed {
            self.xprt.disconnect();
        }
    }

    fn grow_regions(&self) -> Option<()> {
        let link = self.link()?;
        let (supply, adapter) = link.with(|session, endpoint| {
            let supply = session.supply.filter(|_| session.short_of_regions)?;
            Some((supply, endpoint.adapter().clone()))
        })??;
        supply.grow(&adapter, |region| {
            let added = link.with(|session, endpoint| {
                endpoint.add_region(region);
                self.stats.add(Stat::MrsAllocated, supply.mrs(1));
                session.short_of_regions = false;
                session.resume(endpoint);
            });
            added.is_some()
        });
        Some(())
    }

    fn start(this: &Arc<Self>) -> Result {
        let (for_dial, for_chores, dial) = (this.clone(), this.clone(), this.dial.clone());
        this.alarm.start(move || dial.kick())?;
        this.dial.start(move || {
            let _scope = Scope::reserves(for_dial.xprt.is_swapper());
            for_dial.dialer.lock().run(&for_dial);
        })?;
        this.chores.start(move || {
            for_chores.grow_regions();
            for_chores.callbacks.submit(&for_chores.xprt);
        })?;
        registry::add(this.id, this.clone())
    }
}

/// The strategy of a new transport. The C module ignores the setting, so any effect is logged.
fn choose_strategy(address: SocketAddr) -> Strategy {
    let (strategy, ignored) = sysctls::strategy();
    if let Some((number, why)) = ignored {
        log::always(format_args!(
            "{address}: rdma_memreg_strategy {number} {why}; using frwr"
        ));
    } else if strategy != Strategy::Frwr {
        log::always(format_args!(
            "{address}: using the {} strategy",
            strategy.name()
        ));
    }
    if strategy == Strategy::AllPhysical {
        log::always(format_args!(
            "{address}: warning: this server can read and write all of this machine's memory"
        ));
    }
    strategy
}

impl Transport for Client {
    const CLASS: Class = Class::Forward;

    fn slots() -> usize {
        sysctls::slots().min(MAX_CREDITS)
    }

    fn setup(
        Setup {
            xprt, net, address, ..
        }: Setup<'_>,
    ) -> Result<Arc<Self>> {
        let shared = Shared {
            link: None,
            status: Status {
                remote: address,
                local: None,
                connecting: false,
                connections: 0,
                name: None,
                strategy: None,
                max_payload: 0,
                threshold: MIN_INLINE,
                last_disconnect: None,
                last_error: None,
            },
            request: None,
            loss: None,
            caught_up: false,
        };
        xprt.set_max_payload(MAX_PAYLOAD);
        let paths = Paths::of(&net)?;
        let client = try_pin_init!(Self {
            shared <- new_spinlock!(shared),
            dialer <- new_mutex!(Dialer::default()),
            callbacks <- Callbacks::new(),
            id: registry::next_id(),
            xprt,
            net,
            paths,
            strategy: choose_strategy(address),
            slots: Self::slots(),
            stats: Stats::new(),
            dial: Job::new(Lane::Slow)?,
            alarm: Job::new(Lane::Slow)?,
            chores: Job::new(Lane::Slow)?,
            moveable: Atomic::new(false),
            alternative: Atomic::new(false),
        });
        let client = Arc::pin_init(client, GFP_KERNEL)?;
        Self::start(&client).inspect_err(|_| client.destroy())?;
        Ok(client)
    }

    fn connect(this: &Arc<Self>, lock: ConnectLock) {
        let earlier = this.shared.lock().request.replace(lock);
        drop(earlier);
        this.dial.kick();
    }

    fn send(this: &Arc<Self>, offer: &Offer<'_>) -> Result {
        if !this.moveable.load(Relaxed) && offer.is_moveable() {
            this.moveable.store(true, Relaxed);
        }
        this.transmit(|session, endpoint| offer.open(|call| session.send(endpoint, call)))
    }

    fn abandon(&self, xid: u32) {
        self.with(|session, _| session.abandon(xid));
    }

    fn timed_out(&self, xid: u32) {
        // A call may only be sent again on a new connection, where its credit is not missing.
        if let Some(link) = self.link().filter(|link| link.reason().is_none()) {
            log::client(format_args!(
                "{}: no reply to call {xid:#010x}; reconnecting",
                self.address()
            ));
            link.fail(OVERDUE);
        }
    }

    fn close(&self) {
        if let Some(link) = self.link() {
            link.close(Reason::Closed);
            self.shared.lock().link = None;
        }
    }

    fn inject_disconnect(&self) {
        if let Some(link) = self.link() {
            link.fail(Reason::Other("an injected disconnect"));
        }
    }

    fn destroy(&self) {
        for job in [&self.alarm, &self.dial, &self.chores] {
            job.stop();
        }
        *self.dialer.lock() = Dialer::default();
        registry::remove(self.id);
    }

    fn statistics(&self) -> Statistics {
        self.stats.read()
    }

    fn local_address(&self) -> Option<SocketAddr> {
        self.link().and(self.status().local)
    }

    fn enable_callbacks(&self) {
        self.callbacks.enable();
        self.with(|session, endpoint| session.post_receives(endpoint, 1, Effort::Wait));
    }

    fn callback_limits(&self) -> (usize, usize) {
        let threshold = self.shared.lock().status.threshold;
        (
            CLIENT_REVERSE,
            threshold.min(PAGE_SIZE).saturating_sub(MIN_SIZE),
        )
    }

    fn answer_callback(&self, xid: u32, reply: Span<'_>) -> Result {
        self.with(|session, endpoint| session.answer_callback(endpoint, xid, reply))
            .unwrap_or(Err(ENOTCONN))
    }
}

impl Report for Client {
    fn report(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status();
        write!(
            f,
            "role=client net={} remote={}",
            self.net.inode(),
            status.remote
        )?;
        let strategy = status.strategy.unwrap_or(self.strategy).name();
        write!(f, " strategy={strategy} max_payload={}", status.max_payload)?;
        write!(f, " reconnects={}", status.connections.saturating_sub(1))?;
        for (key, reason) in [
            ("last_disconnect", status.last_disconnect),
            ("last_error", status.last_error),
        ] {
            write!(f, " {key}=\"{}\"", reason.unwrap_or(Reason::Other("none")))?;
        }
        let details = self.with(|session, endpoint| {
            f.write_str(" state=connected")?;
            session.report(endpoint, f)
        });
        details.unwrap_or_else(|| {
            write!(
                f,
                " state={}",
                if status.connecting {
                    "connecting"
                } else {
                    "disconnected"
                }
            )
        })
    }
}
