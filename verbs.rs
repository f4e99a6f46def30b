// SPDX-License-Identifier: GPL-2.0

//! A safe interface to the RDMA core. It knows nothing of RPC.
//!
//! An [`Adapter`] (the ia) is a device with a protection domain. An [`Endpoint`] (the ep) is a
//! queue pair on it, and owns all the memory that has been posted there: a completion only reports
//! progress, and teardown frees whatever is left. A [`Link`] puts an endpoint and the protocol that
//! uses it under one lock, and runs its completions, its timer and its teardown.

#![allow(unsafe_code)]

mod adapter;
#[cfg(dma_audit)]
mod audit;
mod cm;
mod cq;
mod device;
mod dma;
mod endpoint;
mod link;
mod mr;
mod outgoing;
mod reason;
mod recv_queue;
mod ring;
mod rw;
mod scatter;
mod send_queue;
mod short_reads;
mod signals;

pub(crate) use adapter::Adapter;
pub(crate) use cm::{Id, Request, ETHERNET_MTU};
pub(crate) use device::{Device, Devices};
pub(crate) use endpoint::{Config, Endpoint, Side};
pub(crate) use link::{Link, Role};
pub(crate) use mr::{Access, ExposeError, Region, RegionKind, Window};
pub(crate) use outgoing::Outgoing;
pub(crate) use reason::Reason;
pub(crate) use recv_queue::Message;
pub(crate) use signals::{Greeting, Stage};
