// SPDX-License-Identifier: GPL-2.0

//! An accepted connection, as nfsd's threads see it.

use super::request::{Notes, Request};
use super::responder::{Peer, Responder};
use super::sysctls;
use crate::marshal::private_data::Terms;
use crate::sunrpc::{Connection, Held, Incoming, Service};
use crate::sys::registry::{self, Report};
use crate::sys::{memory::Effort, net::Net, span::Span, time, trace};
use crate::verbs::{Config, Endpoint, Id, Link, Reason, Side};
use core::{fmt, net::SocketAddr};
use kernel::{prelude::*, sync::atomic::Atomic, sync::Arc};

/// How a reply waits for memory: this long, this many times.
const SHORTAGE_MS: u32 = 20;
const SHORTAGE_TRIES: u32 = 1500;

pub(super) struct Client {
    pub(super) link: Arc<Link<Responder>>,
    peer: Arc<Peer>,
}

impl Client {
    pub(super) fn accept(
        id: Id,
        service: Service,
        net: &Net,
        address: SocketAddr,
    ) -> Result<Arc<Self>, Reason> {
        let greeting = id.signals().greeting().ok_or(Reason::NoDevice)?;
        let plan =
            sysctls::plan(&id.device()?.limits(), greeting.reads).map_err(Reason::Unusable)?;
        let terms = plan.terms.agree(&Terms::decode(greeting.private_data()));
        let config = Config {
            side: Side::Server,
            conn: registry::next_id(),
            queues: plan.queues,
            send_size: terms.send,
            // A client may ignore the sizes, and send what our own allows.
            receive_size: plan.terms.receive,
            transfer_pages: plan.transfer_pages,
            transfer_mrs: plan.transfer_mrs,
            global_key: false,
        };
        let no_memory = Reason::at("setting up the connection");
        (id.signals().set_doorbell(service.clone())).map_err(&no_memory)?;
        let mut endpoint = Endpoint::new(id, &config)?;

        let peer = Peer {
            id: config.conn,
            net: net.inode(),
            address,
            service,
            writable: Arc::new(Atomic::new(true), GFP_KERNEL)
                .map_err(|error| no_memory(error.into()))?,
        };
        let peer = Arc::new(peer, GFP_KERNEL).map_err(|error| no_memory(error.into()))?;
        let responder =
            Responder::new(peer.clone(), terms, plan.queues.credits).map_err(&no_memory)?;
        let wanted = responder.grant.receives_wanted();
        if endpoint.post_receives(wanted, Effort::Wait) < wanted {
            return Err(endpoint.signals().reason().unwrap_or(no_memory(ENOMEM)));
        }
        endpoint.establish(&plan.terms.encode(), plan.reads)?;
        trace::svcrdma_accept(peer.id, &address, &endpoint.adapter().device().name());

        let link = Link::new(endpoint, responder).map_err(&no_memory)?;
        let client = Arc::new(
            Self {
                link: link.clone(),
                peer,
            },
            GFP_KERNEL,
        )
        .map_err(Error::from);
        let client =
            client.and_then(|client| registry::add(config.conn, client.clone()).map(|()| client));
        link.wake();
        client
            .map_err(no_memory)
            .inspect_err(|_| link.close(Reason::Closed))
    }
}

impl Connection for Client {
    type Context = Request;

    fn writable(&self) -> Arc<Atomic<bool>> {
        self.peer.writable.clone()
    }

    fn receive(&self, thread: &mut Incoming<'_, Request>) {
        match self.link.serve(Responder::runs_dry, Responder::hand_over) {
            Some(Some(request)) => thread.deliver(request),
            Some(None) => {}
            None => self.peer.service.set_readable(false),
        }
    }

    fn mark_item(notes: &mut Notes, offset: u32, len: u32) {
        notes.items.push(offset, len);
    }

    fn reply(&self, header: &[u8], notes: &mut Notes, reply: Span<'_>) {
        for _ in 0..SHORTAGE_TRIES {
            match self
                .link
                .with(|responder, endpoint| responder.reply(endpoint, header, notes, reply))
            {
                Some(Err(ENOMEM)) => time::sleep(SHORTAGE_MS),
                Some(Err(error)) => {
                    return self.link.fail(Reason::Failed("sending a reply", error))
                }
                Some(Ok(())) | None => return,
            }
        }
        self.link.fail(Reason::Failed("sending a reply", ENOMEM));
    }

    fn release(&self, request: KBox<Held<Request>>) {
        self.link
            .with(|responder, endpoint| responder.release(endpoint, request));
    }

    fn detach(&self) {
        self.link.close(Reason::Closed);
        registry::remove(self.peer.id);
    }
}

impl Report for Client {
    fn report(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "role=server net={} remote={}",
            self.peer.net, self.peer.address
        )?;
        let details = self
            .link
            .with(|responder, endpoint| responder.report(endpoint, f));
        details.unwrap_or_else(|| f.write_str(" state=disconnected"))
    }
}
