// SPDX-License-Identifier: GPL-2.0

//! Well-formed messages that lead sunrpc out of its buffers, unless the transport sees to it.

use crate::{
    Check,
    client::{
        Host,
        rig::{Options, Rig},
        work,
    },
    nfs::{v3::READDIR, v4::CB_SEQUENCE},
    terms,
};
use rpcrdma::{
    Encoder,
    link::Link,
    wire::header::{Body, Chunks, Header, MIN_SIZE},
};
use std::fs;

pub fn against_client(host: &Host) -> Check {
    long_verifier(host).map_err(|stop| stop.during("after a long verifier"))?;
    long_callback(host).map_err(|stop| stop.during("after a long callback"))
}

fn inline(rig: &mut Rig, xid: u32, message: &Encoder) -> Check {
    let header = Header::new(xid, 8, Body::Msg(Chunks::default()));
    rig.mock.send(&header, message.bytes())
}

/// The call is encoded again, and now expects more header than its reply buffer was sized for.
fn long_verifier(host: &Host) -> Check {
    const GARBAGE_ARGS: u32 = 4;
    let mut rig = Rig::mount(host, Options::default())?;
    let job = rig.start(|directory| Ok(fs::read_dir(directory)?.try_for_each(|it| it.map(drop))?));
    let xid = rig.until(READDIR)?.xid;
    let mut reply = Encoder::new();
    reply.words(&[xid, 1, 0, 0]);
    reply.opaque(&[0; 400]).u32(GARBAGE_ARGS);
    inline(&mut rig, xid, &reply)?;
    rig.finish(job)
}

/// Its reply would not fit the one page that the callback service encodes into.
fn long_callback(host: &Host) -> Check {
    const CB_RECALL_SLOT: u32 = 10;
    const RECALLS: u32 = 600;
    let options = Options {
        v4: true,
        ..Options::stating(terms::stating(8192, 8192, true))
    };
    let mut rig = Rig::mount(host, options)?;
    let program = rig.mock.sessions.callback_program.unwrap_or_default();
    let mut call = Encoder::new();
    call.words(&[1, 0, 2, program, 1, 1]);
    // AUTH_SYS for root, no verifier, no tag, minor version 1.
    call.words(&[1, 20, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, RECALLS + 1]);
    call.u32(CB_SEQUENCE).fixed(&rig.mock.sessions.id());
    call.words(&[1, 0, 0, 0, 0]);
    for _ in 0..RECALLS {
        call.words(&[CB_RECALL_SLOT, 15]);
    }
    if call.bytes().len() + MIN_SIZE <= rig.mock.link()?.terms().send_threshold {
        inline(&mut rig, 1, &call)?;
    }
    rig.run(work::probe)
}
