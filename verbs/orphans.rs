// SPDX-License-Identifier: GPL-2.0

//! Counts a device's requests to connect that were given up and still have no answer.

#![forbid(unsafe_code)]

use super::events::Events;
use core::net::{IpAddr, SocketAddr};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// With this many between two ends, a further request fails at once. The card still repeats theirs,
/// and the first answer makes room.
const MAX_ORPHANS: usize = 8;

/// The local address and the server.
pub(super) type Ends = (IpAddr, SocketAddr);

type Orphan = (Ends, Arc<Events>);

#[derive(Clone)]
pub(super) struct Orphans(Arc<Mutex<KVec<Orphan>>>);

impl Orphans {
    pub(super) fn new() -> Result<Self> {
        Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL).map(Self)
    }

    pub(super) fn add(&self, ends: Ends, events: Arc<Events>) -> Result {
        Ok(self.0.lock().push((ends, events), GFP_KERNEL)?)
    }

    pub(super) fn are_too_many(&self, ends: Ends) -> bool {
        let mut orphans = self.0.lock();
        orphans.retain(|(_, events)| !events.is_answered());
        let mut between = orphans.iter().filter(|(its, _)| *its == ends);
        between.nth(MAX_ORPHANS - 1).is_some()
    }
}
