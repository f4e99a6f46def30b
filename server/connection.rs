// SPDX-License-Identifier: GPL-2.0

//! An accepted connection, as nfsd's threads see it.

use super::request::{Notes, Request};
use super::responder::{Peer, Responder};
use super::sysctls::{self, Counters};
use super::{memory::Budgets, privilege::Evidence, roster::Roster};
use crate::marshal::private_data::{Lineage, Terms};
use crate::sunrpc::{Connection, Held, Incoming, Service};
use crate::sys::registry::{self, Report};
use crate::sys::{log, memory::Effort, net::Net, span::Span, time, trace};
use crate::verbs::{Config, Endpoint, Id, Link, Reason, Side};
use core::{fmt, net::SocketAddr};
use kernel::{prelude::*, sync::atomic::Atomic, sync::Arc};

/// How a reply waits for memory: this long, this many times.
const SHORTAGE_MS: u32 = 20;
const SHORTAGE_TRIES: u32 = 1500;

/// What all connections share.
pub(super) struct Server {
    pub(super) counters: Counters,
    pub(super) budgets: Budgets,
    roster: Arc<Roster>,
}

impl Server {
    pub(super) fn new(counters: Counters) -> Result<Arc<Self>> {
        let server = Self {
            counters,
            budgets: Budgets::new()?,
            roster: Roster::new()?,
        };
        Ok(Arc::new(server, GFP_KERNEL)?)
    }
}

pub(super) struct Client {
    pub(super) link: Arc<Link<Responder>>,
    pub(super) peer: Arc<Peer>,
}

/// The client chooses the MTU of a RoCE connection, and a device drops packets beyond its own.
fn check_mtu(id: &Id, address: SocketAddr) -> Option<()> {
    let (path, device) = (id.roce_mtu()?, id.device().ok()?);
    let own = device.roce_mtu().filter(|&own| own < path)?;
    log::server(format_args!(
        "{address} has chosen an RDMA MTU of {path}, but that of {} is {own}; large messages will be lost",
        device.name()
    ));
    Some(())
}

impl Client {
    pub(super) fn accept(
        server: &Arc<Server>,
        id: Id,
        service: Service,
        net: &Net,
        address: SocketAddr,
    ) -> Result<Arc<Self>, Reason> {
        let greeting = id.signals().greeting().ok_or(Reason::NoDevice)?;
        let plan =
            sysctls::plan(&id.device()?.limits(), greeting.reads).map_err(Reason::Unusable)?;
        let terms = plan.terms.agree(&Terms::decode(greeting.private_data()));
        let lineage = Lineage::decode(greeting.private_data());
        // This comes first, so that nfsd knows of the loss by the client's first call.
        server.roster.search((net.inode(), address.ip()), lineage);
        let evidence = Evidence::of(address.port(), greeting, lineage, id.device()?.is_iwarp());
        check_mtu(&id, address);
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
            lineage,
            evidence,
            service,
            server: server.clone(),
            has_callbacks: Atomic::new(false),
            writable: Arc::new(Atomic::new(true), GFP_KERNEL)
                .map_err(|error| no_memory(error.into()))?,
        };
        let peer = Arc::new(peer, GFP_KERNEL).map_err(|error| no_memory(error.into()))?;
        let responder = Responder::new(peer.clone(), &endpoint, terms, plan.queues.credits)
            .map_err(&no_memory)?;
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
        let client = client.and_then(|client| {
            registry::add(config.conn, client.clone())?;
            (server.roster.add(client.clone())).inspect_err(|_| registry::remove(config.conn))?;
            Ok(client)
        });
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
            Some(Some(request)) => thread.deliver(request, self.peer.evidence.is_enough()),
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
        self.peer.server.roster.remove(self.peer.id);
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
        write!(
            f,
            " privileged={}",
            u8::from(self.peer.evidence.is_enough())
        )?;
        let details = self
            .link
            .with(|responder, endpoint| responder.report(endpoint, f));
        details.unwrap_or_else(|| f.write_str(" state=disconnected"))
    }
}
