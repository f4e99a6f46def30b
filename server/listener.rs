// SPDX-License-Identifier: GPL-2.0

//! A listener. It outlives its device and its address, and listens again when they are back.

use super::connection::{Client, Server};
use crate::sunrpc::{Accepted, Listener, Service};
use crate::sys::work::{Job, Lane};
use crate::sys::{fifo::Fifo, log, net::Net, trace};
use crate::verbs::{Id, Reason, Request};
use core::net::SocketAddr;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// The most clients that wait for a thread to accept them.
const BACKLOG: usize = 1024;

/// How often a listener tries to get its address back, and checks where that address is.
const RETRY_MS: u32 = 500;
const WATCH_MS: u32 = 1000;

/// The clients that wait. The connection manager's handler takes this lock, so no id is destroyed
/// under it.
#[pin_data]
struct Backlog {
    #[pin]
    requests: Mutex<Fifo<Request>>,
    service: Service,
    /// Runs [`Port::maintain`].
    job: Job,
}

impl Backlog {
    fn add(&self, request: Request) -> Result<(), Request> {
        // A request that fails while it waits must go, or it would delay its device's removal.
        let job = self.job.clone();
        let watched = request.0.notify(move || job.schedule(0));
        let mut requests = self.requests.lock();
        if watched.is_err() || requests.len() >= BACKLOG || requests.reserve(1, GFP_KERNEL).is_err()
        {
            return Err(request);
        }
        requests.push(request)?;
        self.service.set_acceptable(true);
        Ok(())
    }

    fn take(&self, matches: impl FnMut(&Request) -> bool) -> Option<Request> {
        let mut requests = self.requests.lock();
        let request = requests.take(matches);
        if requests.is_empty() {
            self.service.set_acceptable(false);
        }
        request
    }
}

enum State {
    Listening(Id),
    /// It has lost its id, and has or has not said why it cannot get another.
    Lost {
        reported: bool,
    },
    Detached,
}

#[pin_data]
pub(super) struct Port {
    #[pin]
    state: Mutex<State>,
    backlog: Arc<Backlog>,
    server: Arc<Server>,
    net: Net,
    address: SocketAddr,
}

fn listen(backlog: &Arc<Backlog>, net: &Net, address: SocketAddr) -> Result<Id> {
    let (backlog, job) = (backlog.clone(), backlog.job.clone());
    Id::listen(
        net,
        address,
        BACKLOG,
        move |request| backlog.add(request),
        move || job.schedule(0),
    )
}

impl Port {
    /// Drops the ids that have failed, and replaces the listening one.
    fn maintain(&self) {
        let has_failed = |id: &Id| id.signals().reason().is_some();
        while self
            .backlog
            .take(|request| has_failed(&request.0))
            .is_some()
        {}

        let mut state = self.state.lock();
        let specific = !self.address.ip().is_unspecified();
        if let State::Listening(id) = &*state {
            if has_failed(id) || (specific && id.has_moved(&self.net)) {
                *state = State::Lost { reported: false };
            }
        }
        if specific {
            self.backlog.job.schedule(WATCH_MS);
        }
        let State::Lost { reported } = *state else {
            return;
        };
        match listen(&self.backlog, &self.net, self.address) {
            Ok(id) => *state = State::Listening(id),
            Err(error) => {
                if !reported {
                    let (address, cause) = (self.address, Reason::Failed("binding", error));
                    log::server(format_args!(
                        "cannot listen on {address}: {cause}; retrying"
                    ));
                }
                *state = State::Lost { reported: true };
                self.backlog.job.schedule(RETRY_MS);
            }
        }
    }
}

impl Listener for Port {
    type Connection = Client;

    fn create(service: Service, net: Net, address: SocketAddr) -> Result<(Arc<Self>, SocketAddr)> {
        let (job, server) = (Job::new(Lane::Slow)?, super::SERVER.get()?);
        let backlog = pin_init!(Backlog {
            requests <- new_mutex!(Fifo::new()),
            service,
            job,
        });
        let backlog = Arc::pin_init(backlog, GFP_KERNEL)?;
        let id = listen(&backlog, &net, address)?;
        let address = id.local()?;
        let port = pin_init!(Self {
            state <- new_mutex!(State::Listening(id)),
            backlog,
            server,
            net,
            address,
        });
        let port = Arc::pin_init(port, GFP_KERNEL)?;
        let for_job = port.clone();
        port.backlog.job.start(move || for_job.maintain())?;
        port.backlog.job.schedule(0);
        Ok((port, address))
    }

    fn accept(&self, service: Service) -> Option<Accepted<Client>> {
        let Request(id) = self.backlog.take(|_| true)?;
        let (local, remote) = (id.local().ok()?, id.remote().ok()?);
        let connection =
            Client::accept(&self.server, id, service, &self.net, remote).inspect_err(|reason| {
                trace::svcrdma_accept_err(0, &remote, reason);
                log::server(format_args!("cannot accept {remote}: {reason}"));
            });
        Some(Accepted {
            connection: connection.ok()?,
            local,
            remote,
        })
    }

    fn detach(&self) {
        *self.state.lock() = State::Detached;
        self.backlog.job.stop();
        while self.backlog.take(|_| true).is_some() {}
    }
}
