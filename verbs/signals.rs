// SPDX-License-Identifier: GPL-2.0

//! What the RDMA core's callbacks share with the owner of a connection.
//!
//! A callback records what happened and kicks a job. It neither sleeps nor frees anything, so it
//! can run in any context and cannot deadlock with teardown.

use super::Reason;
use crate::sys::compat::ECONNREFUSED;
use crate::sys::{c, doorbell::Doorbell, work::Job, work::Lane};
use core::slice;
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
    sync::{Arc, SetOnce},
};

/// How far the connection manager has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Started,
    AddressResolved,
    RouteResolved,
    Established,
}

/// What the peer said when it connected or accepted.
pub(crate) struct Greeting {
    data: [u8; 255],
    len: usize,
    /// The most RDMA Reads that this end may have outstanding.
    pub(crate) reads: usize,
    /// Whether the peer issues any itself.
    pub(crate) reads_us: bool,
    /// Its retry counts: after silence, and for a receiver that is not ready.
    pub(crate) retries: (u8, u8),
    pub(crate) flow_control: bool,
}

impl Greeting {
    /// # Safety
    ///
    /// `param` must be the parameters of a connection manager event that is being handled.
    pub(super) unsafe fn new(param: &c::rdma_conn_param) -> Self {
        let mut greeting = Self {
            data: [0; 255],
            len: 0,
            reads: param.initiator_depth.into(),
            reads_us: param.responder_resources != 0,
            retries: (param.retry_count, param.rnr_retry_count),
            flow_control: param.flow_control != 0,
        };
        if !param.private_data.is_null() {
            greeting.len = param.private_data_len.into();
            // SAFETY: The event has this many bytes of private data.
            let data = unsafe { slice::from_raw_parts(param.private_data.cast(), greeting.len) };
            for (to, from) in greeting.data.iter_mut().zip(data) {
                *to = *from;
            }
        }
        greeting
    }

    pub(crate) fn private_data(&self) -> &[u8] {
        self.data.get(..self.len).unwrap_or_default()
    }
}

pub(crate) struct Signals {
    /// Kicked after every change.
    pub(crate) job: Job,
    reason: SetOnce<Reason>,
    stage: Atomic<u32>,
    pub(super) greeting: SetOnce<Greeting>,
    port_down: Atomic<bool>,
    doorbell: SetOnce<KBox<dyn Doorbell>>,
}

impl Signals {
    pub(super) fn new() -> Result<Arc<Self>> {
        let signals = Self {
            job: Job::new(Lane::Fast)?,
            reason: SetOnce::new(),
            stage: Atomic::new(0),
            greeting: SetOnce::new(),
            port_down: Atomic::new(false),
            doorbell: SetOnce::new(),
        };
        Ok(Arc::new(signals, GFP_KERNEL)?)
    }

    /// Has a message ring `doorbell` in place of kicking the job. Whoever that wakes must call
    /// [`Link::serve`](super::Link::serve).
    pub(crate) fn set_doorbell(&self, doorbell: impl Doorbell) -> Result {
        self.doorbell.populate(KBox::new(doorbell, GFP_KERNEL)?);
        Ok(())
    }

    /// Ends the connection. The first reason is the one that is kept.
    pub(crate) fn fail(&self, reason: Reason) {
        if self.reason.populate(reason) {
            self.job.kick();
        }
    }

    pub(crate) fn reason(&self) -> Option<Reason> {
        self.reason.copy()
    }

    pub(crate) fn stage(&self) -> Stage {
        match self.stage.load(Acquire) {
            0 => Stage::Started,
            1 => Stage::AddressResolved,
            2 => Stage::RouteResolved,
            _ => Stage::Established,
        }
    }

    pub(crate) fn greeting(&self) -> Option<&Greeting> {
        self.greeting.as_ref()
    }

    pub(crate) fn port_is_down(&self) -> bool {
        self.port_down.load(Relaxed)
    }

    pub(super) fn set_port_down(&self, down: bool) {
        self.port_down.store(down, Relaxed);
    }

    fn reach(&self, stage: Stage) {
        self.stage.store(stage as u32, Release);
        self.job.kick();
    }

    /// # Safety
    ///
    /// `event` must be a connection manager event that is being handled.
    pub(super) unsafe fn note(&self, event: &c::rdma_cm_event) {
        let error = || Error::from_errno(event.status.clamp(-4095, -1));
        let refused = event.status == ECONNREFUSED.to_errno()
            || u32::try_from(event.status) == Ok(c::IB_CM_REJ_INVALID_SERVICE_ID);
        self.fail(match event.event {
            c::RDMA_CM_EVENT_ADDR_RESOLVED => return self.reach(Stage::AddressResolved),
            c::RDMA_CM_EVENT_ROUTE_RESOLVED => return self.reach(Stage::RouteResolved),
            c::RDMA_CM_EVENT_ESTABLISHED => {
                self.greeting
                    // SAFETY: The events of a connected service carry `conn`.
                    .populate(unsafe { Greeting::new(&event.param.conn) });
                return self.reach(Stage::Established);
            }
            c::RDMA_CM_EVENT_ADDR_ERROR | c::RDMA_CM_EVENT_ROUTE_ERROR => {
                Reason::unresolved(error())
            }
            c::RDMA_CM_EVENT_UNREACHABLE => Reason::TimedOut,
            c::RDMA_CM_EVENT_REJECTED if refused => Reason::NoListener,
            c::RDMA_CM_EVENT_REJECTED => Reason::Rejected(event.status),
            c::RDMA_CM_EVENT_CONNECT_ERROR => Reason::Failed("connecting", error()),
            c::RDMA_CM_EVENT_DISCONNECTED => Reason::Disconnected,
            c::RDMA_CM_EVENT_DEVICE_REMOVAL => Reason::DeviceRemoved,
            c::RDMA_CM_EVENT_ADDR_CHANGE => Reason::AddressChanged,
            _ => return,
        });
    }
}

/// # Safety
///
/// Only the connection manager may call this, for an id whose context is live [`Signals`].
pub(super) unsafe extern "C" fn on_cm_event(
    id: *mut c::rdma_cm_id,
    event: *mut c::rdma_cm_event,
) -> c_int {
    // SAFETY: The id, its context and the event are valid during the call.
    unsafe { (*(*id).context.cast::<Signals>()).note(&*event) };
    0
}

/// # Safety
///
/// Only a driver may call this, with live [`Signals`] as `context`.
pub(super) unsafe extern "C" fn on_completion(_: *mut c::ib_cq, context: *mut c_void) {
    // SAFETY: The context is valid by the contract.
    unsafe { &*context.cast::<Signals>() }.job.kick();
}

/// # Safety
///
/// As for [`on_completion`].
pub(super) unsafe extern "C" fn on_receive(_: *mut c::ib_cq, context: *mut c_void) {
    // SAFETY: The context is valid by the contract.
    let signals = unsafe { &*context.cast::<Signals>() };
    match signals.doorbell.as_ref() {
        Some(doorbell) => doorbell.ring(),
        None => signals.job.kick(),
    }
}

/// # Safety
///
/// As for [`on_completion`].
pub(super) unsafe extern "C" fn on_queue_event(event: *mut c::ib_event, context: *mut c_void) {
    // SAFETY: Both pointers are valid during the call.
    let (event, signals) = unsafe { ((*event).event, &*context.cast::<Signals>()) };
    match event {
        c::IB_EVENT_COMM_EST
        | c::IB_EVENT_PATH_MIG
        | c::IB_EVENT_SQ_DRAINED
        | c::IB_EVENT_QP_LAST_WQE_REACHED => {}
        _ => signals.fail(Reason::Event(event)),
    }
}
