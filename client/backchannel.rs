// SPDX-License-Identifier: GPL-2.0

//! The server's calls on the client's connection (RFC 8167). They are always inline.

use super::session::Session;
use crate::marshal::credits::CLIENT_REVERSE;
use crate::marshal::header::{Prefix, MIN_SIZE, VERSION};
use crate::marshal::{reply::Reverse, xdr::word};
use crate::sunrpc::{Callback, Xprt};
use crate::sys::compat::{ENOBUFS, ENOTCONN};
use crate::sys::{fifo::Fifo, memory::Effort, span::Span, trace};
use crate::verbs::Endpoint;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::{new_spinlock, Arc, SpinLock},
};

/// The most callbacks that exist at once. One lives on a little after its reply has been sent.
const MAX_LIVE: usize = 2 * CLIENT_REVERSE;

/// Callbacks on their way to the service. Handing one over may end the transport, which the
/// connection's own job must not do.
#[pin_data]
pub(super) struct Callbacks {
    #[pin]
    arrived: SpinLock<Fifo<KBox<Callback>>>,
    live: Arc<Atomic<usize>>,
    enabled: Atomic<bool>,
}

impl Callbacks {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            arrived <- new_spinlock!(Fifo::with_capacity(MAX_LIVE)?),
            live: Arc::new(Atomic::new(0), GFP_KERNEL)?,
            enabled: Atomic::new(false),
        })
    }

    pub(super) fn enable(&self) {
        self.enabled.store(true, Relaxed);
    }

    /// The calls that the server may make at once.
    pub(super) fn credits(&self) -> usize {
        match self.enabled.load(Relaxed) {
            true => CLIENT_REVERSE,
            false => 0,
        }
    }

    fn add(&self, call: &[u8]) -> Result {
        if self.live.load(Relaxed) >= MAX_LIVE {
            return Err(EBUSY);
        }
        let callback = Callback::new(call, &self.live)?;
        let refused = self.arrived.lock().push(callback);
        refused.map_err(|_| EBUSY)
    }

    pub(super) fn submit(&self, xprt: &Xprt) {
        let next = || self.arrived.lock().pop();
        while let Some(callback) = next() {
            Callback::submit(callback, xprt);
        }
    }
}

fn prefix(xid: u32) -> Prefix {
    let credits = word(CLIENT_REVERSE);
    Prefix { xid, credits }
}

impl Session {
    pub(super) fn called_back(&self, endpoint: &mut Endpoint, xid: u32, call: Reverse<'_>) {
        let (callbacks, event) = (&self.client.callbacks, trace::xprtrdma_reply_hdr_err);
        match call {
            _ if callbacks.credits() == 0 => {
                self.discard(event, xid, 0, &"a callback, which was not asked for")
            }
            Reverse::Inline(rpc) => {
                trace::xprtrdma_cb_call(self.client.id, xid, rpc.len());
                match callbacks.add(rpc) {
                    Ok(()) => self.client.chores.kick(),
                    Err(error) => {
                        let what = match error == EINVAL {
                            true => "a callback that is unaligned or longer than a page",
                            false => "a callback that there is no room for",
                        };
                        self.discard(event, xid, rpc.len(), &what)
                    }
                }
            }
            Reverse::Chunked => {
                self.discard(event, xid, 0, &"a callback with chunks");
                // Without an answer the server times the callback out.
                if !endpoint.is_backlogged() {
                    let _ = endpoint.send(None, |message| {
                        message.encode(|out| prefix(xid).refuse(out, VERSION))
                    });
                }
            }
        }
    }

    /// Has the errors of [`Transport::send`](crate::sunrpc::Transport::send).
    pub(super) fn answer_callback(
        &self,
        endpoint: &mut Endpoint,
        xid: u32,
        reply: Span<'_>,
    ) -> Result {
        if endpoint.has_failed() {
            return Err(ENOTCONN);
        }
        // The reply gives the server its credit back.
        if endpoint.is_backlogged() || !self.post_receives(endpoint, 0, Effort::Try) {
            return Err(ENOBUFS);
        }
        let sent = endpoint.send(None, |message| {
            if reply.len().saturating_add(MIN_SIZE) > self.terms.send {
                return message.encode(|out| prefix(xid).refuse(out, VERSION));
            }
            message.encode(|out| prefix(xid).plain(out))?;
            message.copy(reply)
        });
        trace::xprtrdma_cb_reply(self.client.id, xid, sent.map_err(|_| ENOBUFS)?);
        Ok(())
    }
}
