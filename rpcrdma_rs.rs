// SPDX-License-Identifier: GPL-2.0

//! The RPC-over-RDMA transport (RFC 8166, 8167, 8267 and 8797), for the NFS client and server.
//!
//! `Documentation/architecture.md` has the layers, the life of a READ and the lock order.

// Only `sys`, `sunrpc` and `verbs` lift the first. The others keep panics and dropped errors out.
#![deny(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::cast_possible_truncation,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::let_underscore_must_use,
    clippy::panic,
    clippy::string_slice,
    clippy::todo,
    clippy::unimplemented,
    clippy::unreachable,
    clippy::unwrap_used
)]

mod buffer;
mod client;
mod marshal;
mod server;
mod sunrpc;
mod sys;
mod verbs;

use core::fmt;
use kernel::prelude::*;
use sys::debugfs::{Directory, Show};
use sys::module::{Loaded, Loading, Program};
use sys::{log, registry};
use verbs::{Device, Devices, Ia};

module! {
    type: RpcRdma,
    name: "rpcrdma_rs",
    description: "RPC-over-RDMA transport",
    license: "GPL",
    params: {
        allow_all_physical: u8 {
            default: 0,
            description: "Let rdma_memreg_strategy 6 open all of memory to the server",
        },
    },
}

type RpcRdma = Loaded<Transport>;

struct Transport;

impl Program for Transport {
    fn start(loading: &mut Loading) -> Result {
        Ia::register(loading)?;
        let devices = Devices::register(loading)?;
        let show_devices =
            move |f: &mut fmt::Formatter<'_>| devices.for_each(|device| show_device(device, f));
        let files = kernel::kvec![
            (c"connections", show(registry::show_live)?),
            (c"closed", show(registry::show_closed)?),
            (c"paths", show(client::show_paths)?),
            (c"budget", show(server::show_budget)?),
            (c"devices", show(show_devices)?),
        ]?;

        // The client comes first: its class is the one whose name can be taken.
        let client = client::start(loading);
        if client == Err(EEXIST) {
            let clash = "the C module (rpcrdma) already provides the RDMA transport";
            log::always(format_args!("cannot load: {clash}; unload it first"));
        }
        client.and_then(|()| server::start(loading))?;
        Directory::register(loading, c"rpcrdma_rs", files)
    }
}

fn show(
    show: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result + Send + Sync + 'static,
) -> Result<Show> {
    Ok(KBox::new(show, GFP_KERNEL)?)
}

/// Writes the line about `device`: its limits, and what each half makes of them.
fn show_device(device: Device<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let limits = device.limits();
    write!(f, "device={}", device.name())?;
    for (key, value) in [
        ("max_qp_wr", limits.max_qp_wr),
        ("max_cqe", limits.max_cqe),
        ("max_send_sge", limits.max_send_sge),
        ("max_sge_rd", limits.max_sge_rd),
        ("max_qp_rd_atom", limits.max_qp_rd_atom),
        ("max_qp_init_rd_atom", limits.max_qp_init_rd_atom),
        ("max_mr_pages", limits.max_mr_pages),
        ("mr_page_size", limits.mr_page_size),
        ("gaps", limits.gaps.into()),
    ] {
        write!(f, " {key}={value}")?;
    }
    write!(f, " quirks={}", limits.quirks)?;
    client::show_plan(&limits, f)?;
    server::show_plan(&limits, f)?;
    writeln!(f)
}
