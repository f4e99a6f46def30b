// SPDX-License-Identifier: GPL-2.0

//! What the module's `sunrpc` offers to the client and the server, without sunrpc behind it.

pub(crate) mod message;
pub(crate) mod requester;
mod service;

pub(crate) use requester::*;
pub(crate) use service::*;
