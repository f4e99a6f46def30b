// SPDX-License-Identifier: GPL-2.0

//! How many MRs a connection has.
//!
//! Allocating an MR can take a firmware command, so a pool grows in the background, before it is
//! empty. Its reserve serves the largest call; if DMA is bounced, the largest READ or WRITE. Only a
//! device without LOCAL_INV uses the reserve up.

use crate::buffer::plan::ClientPlan;
use crate::marshal::call::MAX_SEGMENTS;
use crate::verbs::{Domain, Endpoint, Mr, MrKind};
use kernel::{prelude::*, sync::Arc};

/// The least reserve, and the MRs that are added at once.
const BATCH: usize = 8;

/// The pool grows when fewer MRs than this are free.
const LOW_WATER: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct MrSupply {
    kind: MrKind,
    pages: usize,
    per_call: usize,
    limit: usize,
}

impl MrSupply {
    pub(crate) fn new(kind: MrKind, plan: &ClientPlan) -> Self {
        Self {
            kind,
            pages: plan.mr_pages,
            per_call: plan.call_mrs,
            limit: (plan.call_mrs.saturating_mul(plan.queues.credits)).max(2 * MAX_SEGMENTS),
        }
    }

    /// How many of these entries of the pool have an `ib_mr`, for the statistics.
    pub(crate) fn mrs(&self, mrs: usize) -> usize {
        match self.kind {
            MrKind::Global => 0,
            _ => mrs,
        }
    }

    /// Gives a new endpoint its reserve.
    pub(crate) fn reserve(&self, ep: &mut Endpoint) -> Result {
        (0..self.per_call.max(BATCH)).try_for_each(|_| {
            let mr = Mr::new(ep.domain(), self.kind, self.pages)?;
            ep.add_mr(mr);
            Ok(())
        })
    }

    /// Whether the pool of `ep` should grow, given whether a call has found it `short`.
    pub(crate) fn is_due(&self, ep: &Endpoint, short: bool) -> bool {
        let (free, _, total) = ep.mrs();
        (short || free < LOW_WATER) && total < self.limit
    }

    /// Allocates some MRs, until memory is short or `add` refuses one.
    pub(crate) fn grow(&self, domain: &Arc<Domain>, mut add: impl FnMut(KBox<Mr>) -> bool) {
        for _ in 0..BATCH {
            if !Mr::new(domain, self.kind, self.pages).is_ok_and(&mut add) {
                break;
            }
        }
    }
}
