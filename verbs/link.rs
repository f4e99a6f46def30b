// SPDX-License-Identifier: GPL-2.0

//! The life of a connection.
//!
//! One mutex covers an endpoint and the protocol state that goes with it. Two jobs run on it: one
//! for completions and one for time. However a connection ends, the first reason is recorded in
//! its signals, and the completion job alone then tears it down, outside the lock.

#![forbid(unsafe_code)]

use super::{signals::Signals, Endpoint, Reason};
use crate::sys::work::{Job, Lane};
use crate::sys::{memory::Scope, time::Moment};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Completion, Mutex},
};

/// The protocol on a connection. All methods but the last run under the connection's lock, and
/// whatever they queue on the endpoint is posted when they return.
pub(crate) trait Role: Send + Sized + 'static {
    /// Handles the completions that have come. Says whether a further message should wake it.
    fn service(&mut self, endpoint: &mut Endpoint) -> bool;

    /// The milliseconds between calls of [`Role::tick`] in the present state, if it needs any.
    fn period(&self, endpoint: &Endpoint) -> Option<u32>;

    /// Time has passed. The Send Queue has been busy without progress for `stalled` milliseconds.
    fn tick(&mut self, endpoint: &mut Endpoint, now: Moment, stalled: u32);

    /// The endpoint is gone, so all the memory that it exposed is fenced.
    fn closed(self, reason: Reason);
}

struct State<R> {
    endpoint: KBox<Endpoint>,
    role: R,
    /// The period of the timer that is set.
    ticking: Option<u32>,
    /// The Send Queue's progress, and when that was first seen.
    progress: Option<(u64, Moment)>,
}

impl<R: Role> State<R> {
    fn poll(&mut self) -> bool {
        self.endpoint.wake();
        self.role.service(&mut self.endpoint)
    }
}

#[pin_data]
pub(crate) struct Link<R: Role> {
    #[pin]
    state: Mutex<Option<KBox<State<R>>>>,
    #[pin]
    closed: Completion,
    signals: Arc<Signals>,
    timer: Job,
}

impl<R: Role> Link<R> {
    /// Puts `role` in charge of `endpoint`. Earlier events wait for [`Link::wake`]. After an error,
    /// the endpoint is gone and the role has not been told.
    pub(crate) fn new(endpoint: KBox<Endpoint>, role: R) -> Result<Arc<Self>> {
        let (signals, timer) = (endpoint.signals().clone(), Job::new(Lane::Slow)?);
        let state = State {
            endpoint,
            role,
            ticking: None,
            progress: None,
        };
        let state = KBox::new(state, GFP_KERNEL)?;
        let link = pin_init!(Self {
            state <- new_mutex!(Some(state)),
            closed <- Completion::new(),
            signals,
            timer,
        });
        let link = Arc::pin_init(link, GFP_KERNEL)?;
        let (for_timer, for_job) = (link.clone(), link.clone());
        (link.timer.start(move || for_timer.tick()))
            .and_then(|()| link.signals.job.start(move || for_job.run()))
            .inspect_err(|_| link.timer.stop())?;
        Ok(link)
    }

    /// Runs the completion job soon.
    pub(crate) fn wake(&self) {
        self.signals.job.kick();
    }

    /// Starts teardown. Any context may call this.
    pub(crate) fn fail(&self, reason: Reason) {
        self.signals.fail(reason);
    }

    /// Why the connection has ended, if it has.
    pub(crate) fn reason(&self) -> Option<Reason> {
        self.signals.reason()
    }

    /// Ends the connection, and sleeps until the role has been told.
    pub(crate) fn close(&self, reason: Reason) {
        self.fail(reason);
        self.wake();
        self.closed.wait_for_completion();
    }

    /// Calls `action` under the lock, unless the connection has been torn down.
    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut R, &mut Endpoint) -> T) -> Option<T> {
        self.serve(|_| false, action)
    }

    /// As [`Link::with`], for the task that a doorbell has woken. If `before` asks for it, the task
    /// first does the completion job's work, which saves it waiting for that job to be scheduled.
    pub(crate) fn serve<T>(
        &self,
        before: impl FnOnce(&mut R) -> bool,
        action: impl FnOnce(&mut R, &mut Endpoint) -> T,
    ) -> Option<T> {
        // Writeback needs this lock, so its holder must not wait for writeback.
        let _scope = Scope::no_io();
        let mut guard = self.state.lock();
        let state = guard.as_deref_mut()?;
        let receives = before(&mut state.role) && state.poll();
        let result = action(&mut state.role, &mut state.endpoint);
        self.settle(state, receives);
        Some(result)
    }

    /// Posts what is queued, and makes sure that the connection runs again when it has to.
    fn settle(&self, state: &mut State<R>, receives: bool) {
        state.endpoint.flush();
        if !state.endpoint.arm(receives) {
            self.wake();
        }
        if let Some(period) = state.role.period(&state.endpoint) {
            if state.ticking.is_none_or(|ticking| period < ticking) {
                state.ticking = Some(period);
                self.timer.schedule(period);
            }
        }
    }

    fn service(&self, state: &mut State<R>) {
        let receives = state.poll();
        self.settle(state, receives);
    }

    fn run(&self) {
        let mut guard = self.state.lock();
        // Messages that came before a failure still count, so look for them after seeing it.
        let reason = self.signals.reason();
        if let Some(state) = guard.as_deref_mut() {
            self.service(state);
        }
        let Some((reason, state)) = reason.and_then(|reason| Some((reason, guard.take()?))) else {
            return;
        };
        drop(guard);
        self.timer.stop();
        self.signals.job.stop();
        let State { endpoint, role, .. } = KBox::into_inner(state);
        drop(endpoint);
        role.closed(reason);
        self.closed.complete_all();
    }

    fn tick(&self) {
        let mut guard = self.state.lock();
        let Some(state) = guard.as_deref_mut() else {
            return;
        };
        // Completions that asked for no interrupt are collected here at the latest.
        self.service(state);
        let (now, progress) = (Moment::now(), state.endpoint.progress());
        state.progress = match state.progress {
            _ if !state.endpoint.is_busy() => None,
            Some((seen, since)) if seen == progress => Some((seen, since)),
            _ => Some((progress, now)),
        };
        let stalled = state.progress.map_or(0, |(_, since)| now.since(since));
        state.role.tick(&mut state.endpoint, now, stalled);
        state.ticking = None;
        self.settle(state, false);
    }
}
