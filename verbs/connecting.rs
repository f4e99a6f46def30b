// SPDX-License-Identifier: GPL-2.0

//! An endpoint that has asked to connect.
//!
//! On iWARP the request cannot be taken back: `iw_cm_disconnect` and `iw_destroy_cm_id` sleep until
//! the card's TCP has an answer or gives up, which takes minutes. So an endpoint that is given up
//! before then becomes an orphan, which its own work item frees after the answer.

use super::{orphans::Ends, Endpoint, Reason};
use core::{mem::ManuallyDrop, ops::Deref};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc},
};

fn ends_of(ep: &Endpoint) -> Result<Ends> {
    let id = ep.domain.id();
    Ok((id.local()?.ip(), id.remote()?))
}

/// Without the memory for this, the endpoint is dropped here, and the caller waits.
fn make_orphan(ep: KBox<Endpoint>) -> Option<()> {
    let (ends, events) = (ends_of(&ep).ok()?, ep.events().clone());
    let orphans = ep.domain.ia.orphans.clone();
    let orphan = Arc::pin_init(new_mutex!(Some(ep)), GFP_KERNEL).ok()?;
    let reap = move || {
        let answered = orphan.lock().take_if(|ep| ep.events().is_answered());
        drop(answered);
    };
    events.work.start(reap).ok()?;
    // The answer may have come meanwhile.
    events.work.kick();
    orphans.add(ends, events).ok()
}

/// Dropping this does not wait for the network.
pub(crate) struct Connecting(ManuallyDrop<KBox<Endpoint>>);

impl Connecting {
    /// Asks to connect. The server may issue `reads` RDMA Reads at once.
    pub(crate) fn start(
        mut ep: KBox<Endpoint>,
        private_data: &[u8],
        reads: u8,
    ) -> Result<Self, Reason> {
        if ends_of(&ep).is_ok_and(|ends| ep.domain.ia.orphans.are_too_many(ends)) {
            return Err(Reason::TimedOut);
        }
        ep.establish(private_data, reads)?;
        Ok(Self(ManuallyDrop::new(ep)))
    }

    pub(crate) fn into_endpoint(self) -> KBox<Endpoint> {
        // SAFETY: `self` is neither used nor dropped afterwards.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl Deref for Connecting {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.0
    }
}

impl Drop for Connecting {
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let ep = unsafe { ManuallyDrop::take(&mut self.0) };
        if ep.domain.ia.quirks.binding_requests && !ep.events().is_answered() {
            make_orphan(ep);
        }
    }
}
