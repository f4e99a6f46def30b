// SPDX-License-Identifier: GPL-2.0

//! The responder.

use crate::{
    Call, Config, Decoder, Encoder, Error, Fault, Malformed, Result, chunks,
    link::{
        Link,
        rdma::{RdmaLink, Setup},
    },
    verbs::{Endpoint, Listener},
    wire::{
        header::{self, Body, Chunks, Header},
        rpc,
    },
};
use std::{
    collections::HashMap, net::SocketAddr, ops::RangeInclusive, sync::Arc, thread, time::Duration,
};

type Outcome = std::result::Result<(), Fault>;
type Handler = dyn Fn(&Call, &mut Decoder<'_>, &mut Encoder) -> Outcome + Send + Sync;
type Admission = std::result::Result<bool, Fault>;
type Guard = dyn FnMut(&Call, &mut Decoder<'_>, &mut Encoder) -> Admission;

/// Whether a connection's calls reach the handlers.
enum Gate {
    Open,
    Guarded(Box<Guard>),
    Shut(Fault),
}

/// Serves any number of programs. Each connection has a thread, which runs its
/// calls one at a time in order of arrival.
pub struct Server {
    config: Config,
    programs: HashMap<u32, (RangeInclusive<u32>, Box<Handler>)>,
    new_gate: Box<dyn Fn() -> Gate + Send + Sync>,
}

impl Server {
    /// A server with no programs.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            programs: HashMap::new(),
            new_gate: Box::new(|| Gate::Open),
        }
    }

    /// Sets the handler of a program. It gets the call's header and arguments,
    /// and packs the results. Procedure 0, NULL, is answered without it.
    pub fn register<H>(&mut self, program: u32, versions: RangeInclusive<u32>, handler: H)
    where
        H: Fn(&Call, &mut Decoder<'_>, &mut Encoder) -> Outcome + Send + Sync + 'static,
    {
        self.programs.insert(program, (versions, Box::new(handler)));
    }

    /// Makes each connection earn its admission. `new_guard` makes a guard for it, which gets
    /// the calls in place of the handlers until it returns true. A [`Fault`] from it is sent, and
    /// ends the connection, as does silence for [`Config::timeout`].
    ///
    /// Until then only inline data is used, and the server reads and writes no chunk.
    pub fn guard<G>(&mut self, new_guard: impl Fn() -> G + Send + Sync + 'static)
    where
        G: FnMut(&Call, &mut Decoder<'_>, &mut Encoder) -> Admission + 'static,
    {
        self.new_gate = Box::new(move || Gate::Guarded(Box::new(new_guard())));
    }

    /// Serves every connection to `listener`, and returns only if that fails.
    /// `report` hears of each connection that ends with an error.
    pub fn run(self, listener: &Listener, report: fn(SocketAddr, Error)) -> Result<()> {
        let server = Arc::new(self);
        loop {
            let Some(endpoint) = listener.next(Duration::MAX)? else {
                continue;
            };
            let (server, peer) = (server.clone(), endpoint.peer_address());
            let serve = move || server.accept(endpoint).map_err(|error| report(peer, error));
            if let Err(cause) = thread::Builder::new().spawn(serve) {
                let step = "start a thread";
                report(peer, crate::verbs::Error { step, cause }.into());
            }
        }
    }

    fn accept(&self, endpoint: Endpoint) -> Result<()> {
        let setup = Setup::new(&self.config, &endpoint)?;
        self.serve(RdmaLink::establish(endpoint, setup)?)
    }

    /// Serves one connection until the peer closes it.
    pub fn serve(&self, mut link: impl Link) -> Result<()> {
        let mut gate = (self.new_gate)();
        loop {
            let limit = match gate {
                Gate::Open => Duration::MAX,
                Gate::Guarded(_) => self.config.timeout,
                Gate::Shut(fault) => return Err(fault.into()),
            };
            let step = link.receive(limit).and_then(|received| match received {
                Some(message) => self.answer(&mut link, &mut gate, &message.bytes),
                None if limit == Duration::MAX => Ok(()),
                None => Err(Error::Timeout("admission", limit)),
            });
            match step {
                Err(Error::Disconnected) => return Ok(()),
                other => other?,
            }
        }
    }

    /// Answers one message as RFC 8166, section 4.5, prescribes.
    fn answer(&self, link: &mut dyn Link, gate: &mut Gate, message: &[u8]) -> Result<()> {
        if message.len() < header::MIN_SIZE {
            return Ok(());
        }
        let mut fixed = Decoder::new(message);
        let mut header = Header {
            xid: fixed.u32()?,
            version: fixed.u32()?,
            credits: self.config.credits.max(1),
            body: Body::ErrChunk,
        };
        match Header::decode(message) {
            _ if header.version != header::VERSION => {
                header.body = Body::ErrVers(header::VERSION, header::VERSION);
            }
            Ok((call, payload)) => match call.body {
                Body::Done | Body::ErrChunk | Body::ErrVers(..) => return Ok(()),
                _ => match self.execute(link, gate, &call, payload) {
                    Ok((body, payload)) => {
                        let offered = call.body.chunks().and_then(|it| it.segments().next());
                        let spent = offered.filter(|_| link.terms().remote_invalidation);
                        header.body = body;
                        return link.send(&header.encode(&payload), spent.map(|it| it.handle));
                    }
                    Err(Error::Malformed(_) | Error::TooLarge(..)) => {}
                    Err(error) => return Err(error),
                },
            },
            Err(_) => {}
        }
        link.send(&header.encode(&[]), None)
    }

    fn execute(
        &self,
        link: &mut dyn Link,
        gate: &mut Gate,
        header: &Header,
        payload: &[u8],
    ) -> Result<(Body, Vec<u8>)> {
        let offered = header.body.chunks().ok_or(Malformed("RDMA_MSGP"))?;
        let (message, offered) = match gate {
            Gate::Open => {
                let limit = self.config.max_message;
                (chunks::pull(link, &header.body, payload, limit)?, offered)
            }
            _ => (payload.to_vec(), &Chunks::default()),
        };
        let mut arguments = Decoder::new(&message);
        let call = Call::decode(&mut arguments)?;
        if call.xid != header.xid {
            return Err(Malformed("the two XIDs differ").into());
        }
        let mut results = Encoder::new();
        let outcome = match self.programs.get(&call.program) {
            None => Err(Fault::ProgramUnavailable),
            Some((versions, _)) if !versions.contains(&call.version) => {
                Err(Fault::ProgramMismatch(*versions.start(), *versions.end()))
            }
            Some(_) if call.procedure == 0 => Ok(()),
            Some((_, handler)) => match gate {
                Gate::Open => handler(&call, &mut arguments, &mut results),
                Gate::Guarded(guard) => {
                    let admission = guard(&call, &mut arguments, &mut results);
                    match admission {
                        Ok(false) => {}
                        Ok(true) => *gate = Gate::Open,
                        Err(fault) => *gate = Gate::Shut(fault),
                    }
                    admission.map(drop)
                }
                Gate::Shut(fault) => Err(*fault),
            },
        };
        let reply = rpc::encode_reply(call.xid, outcome.map(|()| &results));
        chunks::push(link, offered, &reply)
    }
}
