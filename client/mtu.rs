// SPDX-License-Identifier: GPL-2.0

//! Falls back on small packets where a path drops large ones.
//!
//! A RoCE client takes the MTU from its own interface, and nothing tells it of a smaller one at the
//! server or on the way. The connection then works until its first large message, which ends it.

use super::paths::Route;
use super::transport::Loss;
use crate::sys::log;
use crate::verbs::{Reason, ETHERNET_MTU};

/// The connections in a row that must have carried only small messages.
const STRIKES: u32 = 2;

/// A connection that large packets end has lasted while the device repeated them.
const MIN_LIFETIME_MS: u32 = 1000;

/// After a connection that has lasted this long, the path is given another chance.
const FORGET_MS: u32 = 60_000;

/// The largest RDMA MTU.
const MAX_MTU: usize = 4096;

/// The most data that a connection has carried in one call, and in one reply.
#[derive(Default)]
pub(super) struct Sizes {
    call: usize,
    reply: usize,
}

impl Sizes {
    pub(super) fn note(&mut self, call: usize, reply: usize) {
        (self.call, self.reply) = (self.call.max(call), self.reply.max(reply));
    }

    /// Whether the MTU could be why a call of these sizes has had no reply.
    pub(super) fn may_explain(&self, call: usize, reply: usize) -> bool {
        let is_untried = |size, carried| size > ETHERNET_MTU && carried < MAX_MTU.min(size);
        is_untried(call, self.call) || is_untried(reply, self.reply)
    }
}

#[derive(Default)]
pub(super) struct MtuWatch {
    /// The MTU of the last connection, on RoCE.
    pub(super) last: Option<usize>,
    suspect: Option<(Route, u32)>,
}

impl MtuWatch {
    fn strikes(&self, route: Route) -> u32 {
        (self.suspect.filter(|suspect| suspect.0 == route)).map_or(0, |(_, strikes)| strikes)
    }

    pub(super) fn needs_small_packets(&self, route: Route) -> bool {
        self.strikes(route) >= STRIKES
    }

    pub(super) fn note(&mut self, loss: &Loss) {
        // If the packets were the server's, its device gives up first.
        let timed_out = loss.lifetime >= MIN_LIFETIME_MS
            && (loss.reason.blames_path() || loss.reason == Reason::Disconnected);
        let large = self.last.filter(|&mtu| mtu > ETHERNET_MTU);
        let Some(mtu) = large.filter(|_| timed_out && loss.only_small) else {
            if large.is_some() || loss.lifetime >= FORGET_MS {
                self.suspect = None;
            }
            return;
        };
        self.suspect = Some((loss.route, self.strikes(loss.route).saturating_add(1)));
        if self.needs_small_packets(loss.route) {
            log::client(format_args!(
                "{}: only small messages get through; lowering the RDMA MTU from {mtu} to {ETHERNET_MTU}. Check the MTU of the server and the switches",
                loss.route
            ));
        }
    }
}
