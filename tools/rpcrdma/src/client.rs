// SPDX-License-Identifier: GPL-2.0

//! The requester.

use crate::{
    Call, Config, Decoder, Encoder, Error, Malformed, Result, Terms,
    link::{
        Link, Permit, Received,
        rdma::{RdmaLink, Setup},
    },
    verbs::Endpoint,
    wire::{
        header::{self, Body, Chunks, Header, ReadSegment, Segment},
        rpc,
        xdr::padded,
    },
};
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    net::SocketAddr,
    ops::{Deref, DerefMut},
    time::Instant,
};

/// A connection to a server.
pub struct Client {
    link: Box<dyn Link>,
    config: Config,
    last_xid: u32,
    granted: u32,
    /// The chunks of each call that holds a credit.
    in_flight: HashMap<u32, Chunks>,
    finished: HashMap<u32, Result<Reply>>,
}

impl Client {
    /// Connects to an RDMA listener, from a reserved port if the process may bind one.
    pub fn connect(address: SocketAddr, config: &Config) -> Result<Self> {
        let endpoint = Endpoint::resolve_reserved(None, address, config.timeout)?;
        Self::establish(endpoint, config)
    }

    /// Connects an endpoint that the caller has resolved, from the address and port of its choice.
    pub fn establish(endpoint: Endpoint, config: &Config) -> Result<Self> {
        let setup = Setup::new(config, &endpoint)?;
        Ok(Self::over(RdmaLink::establish(endpoint, setup)?, config))
    }

    /// Runs over a link that is already connected.
    pub fn over(link: impl Link + 'static, config: &Config) -> Self {
        Self {
            link: Box::new(link),
            config: config.clone(),
            // Servers cache replies by XID, so a new client must not repeat them.
            last_xid: RandomState::new().hash_one(()) as u32,
            granted: 1,
            in_flight: HashMap::new(),
            finished: HashMap::new(),
        }
    }

    /// What the two ends agreed on.
    pub fn terms(&self) -> Terms {
        self.link.terms()
    }

    /// The server's latest credit grant; 1 before its first reply.
    pub fn granted(&self) -> u32 {
        self.granted
    }

    /// Begins a call.
    pub fn begin(&mut self, program: u32, version: u32, procedure: u32) -> PendingCall<'_> {
        self.last_xid = self.last_xid.wrapping_add(1);
        let header = Call {
            xid: self.last_xid,
            program,
            version,
            procedure,
            credential: self.config.credential.clone(),
        };
        PendingCall {
            client: self,
            header,
            arguments: Encoder::new(),
            results: 0,
            bulk: Vec::new(),
        }
    }

    /// Waits for the reply to a call that was [submitted](PendingCall::submit).
    /// After a timeout the call keeps its credit, and may be waited for again.
    pub fn wait(&mut self, xid: u32) -> Result<Reply> {
        let start = Instant::now();
        loop {
            if let Some(outcome) = self.finished.remove(&xid) {
                return outcome;
            }
            self.advance("call", start)?;
        }
    }

    fn advance(&mut self, step: &'static str, start: Instant) -> Result<()> {
        let limit = self.config.timeout;
        let late = || Error::Timeout(step, limit);
        let left = limit.checked_sub(start.elapsed()).ok_or_else(late)?;
        let received = self.link.receive(left)?.ok_or_else(late)?;
        self.take(&received);
        Ok(())
    }

    /// Finishes the call that a message answers. A bad header, or a call from
    /// the server, is dropped (RFC 8166, section 4.5).
    fn take(&mut self, received: &Received) {
        let Ok((header, payload)) = Header::decode(&received.bytes) else {
            return;
        };
        let is_reply = match &header.body {
            Body::Msg(_) => payload.get(4..8) == Some(&[0, 0, 0, 1]),
            Body::Done | Body::MsgPadded(..) => false,
            _ => true,
        };
        if !is_reply || header.version != header::VERSION {
            return;
        }
        let Some(offered) = self.in_flight.remove(&header.xid) else {
            return;
        };
        self.granted = header.credits.max(1);
        let memory = self.withdraw(&offered);
        let mut reply = Reply::assemble(&header, payload, &offered, memory);
        if let Ok(reply) = &mut reply {
            reply.invalidated = received.invalidated.is_some();
        }
        self.finished.insert(header.xid, reply);
    }

    fn withdraw(&mut self, chunks: &Chunks) -> HashMap<u32, Vec<u8>> {
        let withdraw = |it: &Segment| (it.handle, self.link.withdraw(it.handle));
        chunks.segments().map(withdraw).collect()
    }
}

/// A call being packed, through the methods of [`Encoder`].
pub struct PendingCall<'a> {
    client: &'a mut Client,
    header: Call,
    arguments: Encoder,
    results: usize,
    bulk: Vec<usize>,
}

impl Deref for PendingCall<'_> {
    type Target = Encoder;

    fn deref(&self) -> &Encoder {
        &self.arguments
    }
}

impl DerefMut for PendingCall<'_> {
    fn deref_mut(&mut self) -> &mut Encoder {
        &mut self.arguments
    }
}

impl PendingCall<'_> {
    /// States the most bytes that the results can take, not counting the items
    /// given to [`expect_bulk`](Self::expect_bulk). Results that may exceed
    /// about 900 bytes need this, or the call can fail with [`Error::ErrChunk`].
    pub fn expect_results(&mut self, bytes: usize) -> &mut Self {
        self.results = bytes;
        self
    }

    /// States the largest size of the next bulk item in the results.
    pub fn expect_bulk(&mut self, bytes: usize) -> &mut Self {
        self.bulk.push(bytes);
        self
    }

    /// Sends the call and waits for its reply.
    pub fn end(mut self) -> Result<Reply> {
        let xid = self.send()?;
        self.client.wait(xid)
    }

    /// Sends the call once a credit is free, and returns the XID to give to
    /// [`Client::wait`].
    pub fn submit(mut self) -> Result<u32> {
        self.send()
    }

    fn send(&mut self) -> Result<u32> {
        let message = self.header.encode(&self.arguments);
        let expected = (self.bulk.iter()).fold(self.results, |sum, &n| sum.saturating_add(n));
        let (size, config) = (message.bytes().len().max(expected), &self.client.config);
        if size > config.max_message {
            return Err(Error::TooLarge(size, config.max_message));
        }
        let (start, wanted) = (Instant::now(), config.credits.max(1));
        while self.client.in_flight.len() >= self.client.granted.min(wanted) as usize {
            self.client.advance("wait for a credit", start)?;
        }
        let mut chunks = Chunks::default();
        let sent = self.offer_room(&mut chunks).and_then(|()| {
            let (body, payload) = reduce(&mut *self.client.link, &message, &mut chunks)?;
            let header = Header::new(self.header.xid, wanted, body);
            self.client.link.send(&header.encode(&payload), None)
        });
        if let Err(error) = sent {
            self.client.withdraw(&chunks);
            return Err(error);
        }
        self.client.in_flight.insert(self.header.xid, chunks);
        Ok(self.header.xid)
    }

    /// Offers Write chunks and a Reply chunk, as far as the reply may need them.
    fn offer_room(&mut self, chunks: &mut Chunks) -> Result<()> {
        let link = &mut self.client.link;
        let threshold = link.terms().receive_threshold;
        let rest = rpc::REPLY_HEADER_SIZE + padded(self.results) + 4 * self.bulk.len();
        let bulk: usize = self.bulk.iter().map(|&size| padded(size)).sum();
        let mut room = |size: usize| link.expose(&vec![0; size], Permit::Write);
        if header::MIN_SIZE + rest + bulk > threshold {
            for &size in &self.bulk {
                let chunk = (size > 0).then(|| room(size)).transpose()?;
                chunks.writes.push(chunk.into_iter().collect());
            }
        }
        if chunks.header_size() + rest > threshold {
            chunks.reply = Some(vec![room(rest)?]);
        }
        Ok(())
    }
}

/// Picks the form of a call: inline, with its largest bulk item in a Read
/// chunk, or whole in a Position-Zero chunk. Every responder takes these.
fn reduce(link: &mut dyn Link, message: &Encoder, chunks: &mut Chunks) -> Result<(Body, Vec<u8>)> {
    const READ_SEGMENT: usize = 24;
    let (bytes, threshold) = (message.bytes(), link.terms().send_threshold);
    let size = chunks.header_size();
    if size + bytes.len() <= threshold {
        return Ok((Body::Msg(chunks.clone()), bytes.to_vec()));
    }
    let room = threshold.checked_sub(size + READ_SEGMENT);
    let room = room.ok_or(Error::TooLarge(size + READ_SEGMENT, threshold))?;
    let largest = message.bulk_items().iter().max_by_key(|item| item.len());
    let item = largest.filter(|item| bytes.len() - padded(item.len()) <= room);
    let range = item.cloned().unwrap_or(0..bytes.len());
    chunks.reads.push(ReadSegment {
        position: range.start as u32,
        target: link.expose(&bytes[range.clone()], Permit::Read)?,
    });
    Ok(match item {
        Some(_) => (Body::Msg(chunks.clone()), message.reduced(&[range])),
        None => (Body::NoMsg(chunks.clone()), Vec::new()),
    })
}

/// A successful reply.
#[derive(Debug)]
pub struct Reply {
    results: Vec<u8>,
    placed: Vec<Vec<u8>>,
    invalidated: bool,
}

impl Reply {
    /// The results, to unpack.
    pub fn results(&self) -> Decoder<'_> {
        Decoder::with_placed(&self.results, &self.placed)
    }

    /// Whether the server invalidated one of the call's handles.
    pub fn invalidated(&self) -> bool {
        self.invalidated
    }

    fn assemble(
        header: &Header,
        payload: &[u8],
        offered: &Chunks,
        mut memory: HashMap<u32, Vec<u8>>,
    ) -> Result<Self> {
        let returned = match &header.body {
            Body::Msg(chunks) | Body::NoMsg(chunks) => chunks,
            Body::ErrVers(low, high) => return Err(Error::ErrVers(*low, *high)),
            _ => return Err(Error::ErrChunk),
        };
        let mismatch = Malformed("the reply's chunks are not those of the call");
        if !returned.reads.is_empty() || returned.writes.len() > offered.writes.len() {
            return Err(mismatch.into());
        }
        // Each chunk that we offer has at most one segment.
        let mut contents = |ours: &[Segment], theirs: &[Segment]| match (ours, theirs) {
            (_, []) => Ok(Vec::new()),
            ([ours], [theirs]) if ours.handle == theirs.handle && theirs.length <= ours.length => {
                let mut data = memory.remove(&ours.handle).unwrap_or_default();
                data.truncate(theirs.length as usize);
                Ok(data)
            }
            _ => Err(mismatch),
        };
        let mut placed = Vec::new();
        for (ours, theirs) in offered.writes.iter().zip(&returned.writes) {
            placed.push(contents(ours, theirs)?);
        }
        let message = match (&header.body, &offered.reply, &returned.reply) {
            (Body::Msg(_), ..) => payload.to_vec(),
            (_, Some(ours), Some(theirs)) => contents(ours, theirs)?,
            _ => return Err(mismatch.into()),
        };
        let mut input = Decoder::new(&message);
        let (xid, outcome) = rpc::decode_reply(&mut input)?;
        if xid != header.xid {
            return Err(Malformed("the two XIDs differ").into());
        }
        outcome?;
        Ok(Self {
            results: input.rest().to_vec(),
            placed,
            invalidated: false,
        })
    }
}
