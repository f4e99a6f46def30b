// SPDX-License-Identifier: GPL-2.0

//! The pools that keep allocation off the path of an RPC, and the budget that bounds them.
//!
//! A pool grows with the demand and keeps what it has grown, so a warm connection allocates
//! nothing. It starts with a reserve, so a connection that cannot allocate still makes progress.

#![forbid(unsafe_code)]

mod budget;
mod pages;
mod regions;
mod spares;

pub(crate) use budget::{Account, Budget, Owner, Rules};
pub(crate) use pages::{PagePool, Pages};
pub(crate) use regions::RegionSupply;
pub(crate) use spares::Spares;
