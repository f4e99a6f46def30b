// SPDX-License-Identifier: GPL-2.0

//! A thin safe layer over libibverbs and librdmacm: reliable connections with
//! private data, shared receive queues and type 2 memory windows.
//!
//! Two rules make it safe. Every object keeps alive the objects it was made
//! from. And registered memory is never lent out as a slice, because a device
//! may write it at any time: a [`Region`] is copied in and out.
//!
//! ```no_run
//! use rpcrdma_verbs::*;
//! use std::time::Duration;
//!
//! let timeout = Duration::from_secs(5);
//! let endpoint = Endpoint::resolve("192.0.2.1:1235".parse().unwrap(), timeout)?;
//! let domain = Domain::new(&endpoint)?;
//! let connection = Connection::new(endpoint, &domain, 1, Receives::Own(1))?;
//! connection.connect(&Params::default(), timeout)?;
//! let region = Region::new(&domain, 5, Access::Local)?;
//! region.write(0, b"hello");
//! connection.send(1, &region, 0..5, None)?;
//! assert!(matches!(connection.wait(timeout)?, Event::Completion(c) if c.id == 1));
//! # Ok::<(), Error>(())
//! ```

#![warn(missing_docs)]

mod cm;
mod connection;
mod error;
mod memory;
mod os;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/sys.rs"));
}

pub use cm::{Device, Endpoint, Listener, Params};
pub use connection::{Completion, Connection, Event, Receives, Remote, Window};
pub use error::{Error, Result};
pub use memory::{Access, Domain, Region, SharedQueue};
pub use os::{lock_file, raise_file_limit, read_mapped, readable, unshare_mounts, write_mapped};
