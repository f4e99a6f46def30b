// SPDX-License-Identifier: GPL-2.0

//! A link on an RDMA device.

use super::{Link, Permit, Received};
use crate::{
    Config, Error, Result, Terms,
    verbs::{
        Access, Completion, Connection, Domain, Endpoint, Event, Params, Receives, Region, Remote,
        Window,
    },
    wire::{header::Segment, private_data::PrivateData},
};
use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    ops::Range,
    time::{Duration, Instant},
};

/// The identifier of requests on the send queue. Receives carry the number of
/// their slot.
const SEND_QUEUE: u64 = u64::MAX;
/// The most Sends that [`RdmaLink::send_all`] has under way.
const SEND_DEPTH: u32 = 16;
/// RDMA Reads to serve at once, if the device can.
const READ_DEPTH: u32 = 16;

/// How to set a link up, down to the bytes of its private data.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The private data to send, valid or not.
    pub private_data: Vec<u8>,
    /// How many Receives to keep posted.
    pub receives: u32,
    /// The size of each.
    pub receive_size: usize,
    /// The limit on each step.
    pub timeout: Duration,
}

impl Setup {
    /// The setup that `config` implies on the device of `endpoint`.
    pub fn new(config: &Config, endpoint: &Endpoint) -> Result<Self> {
        let mut config = config.clone();
        config.remote_invalidation &= endpoint.device()?.windows;
        let private_data = config.private_data().to_vec();
        let stated = PrivateData::find(&private_data).unwrap_or_default();
        Ok(Self {
            private_data,
            receives: config.credits.max(1),
            receive_size: stated.receive_size,
            timeout: config.timeout,
        })
    }
}

/// A connection with its buffers.
pub struct RdmaLink {
    exposed: HashMap<u32, (Option<Window>, Region)>,
    connection: Connection,
    domain: Domain,
    slots: Region,
    staging: Region,
    arrived: VecDeque<Completion>,
    setup: Setup,
    /// Whether we offered invalidation, which only a window can undergo.
    windows: bool,
    soft_roce: bool,
    peer_address: SocketAddr,
    peer_private_data: Vec<u8>,
}

impl RdmaLink {
    /// Connects a resolved endpoint, or accepts one that came from a listener.
    pub fn establish(endpoint: Endpoint, setup: Setup) -> Result<Self> {
        let device = endpoint.device()?;
        let request = endpoint.request().cloned();
        let mut params = Params {
            private_data: setup.private_data.clone(),
            responder_resources: device.max_responder_resources.min(READ_DEPTH) as u8,
            ..Params::default()
        };
        let domain = Domain::new(&endpoint)?;
        let space = setup.receive_size.saturating_mul(setup.receives as usize);
        let mut link = Self {
            exposed: HashMap::new(),
            peer_address: endpoint.peer_address(),
            connection: Connection::new(
                endpoint,
                &domain,
                SEND_DEPTH,
                Receives::Own(setup.receives),
            )?,
            slots: Region::new(&domain, space, Access::Local)?,
            staging: Region::new(&domain, setup.receive_size, Access::Local)?,
            domain,
            arrived: VecDeque::new(),
            windows: PrivateData::find(&setup.private_data).is_some_and(|p| p.remote_invalidation),
            soft_roce: device.soft_roce,
            peer_private_data: Vec::new(),
            setup,
        };
        (0..link.setup.receives).try_for_each(|slot| link.post(slot.into()))?;
        let peer = match request {
            Some(peer) => {
                params.responder_resources = params.responder_resources.min(peer.initiator_depth);
                params.initiator_depth = params.initiator_depth.min(peer.responder_resources);
                link.connection.accept(&params, link.setup.timeout)?;
                peer
            }
            None => link.connection.connect(&params, link.setup.timeout)?,
        };
        link.peer_private_data = peer.private_data;
        Ok(link)
    }

    /// The peer's address.
    pub fn peer_address(&self) -> SocketAddr {
        self.peer_address
    }

    /// The private data that the peer sent, as it arrived.
    pub fn peer_private_data(&self) -> &[u8] {
        &self.peer_private_data
    }

    /// Sends `messages` in order, without a round trip between them.
    pub fn send_all(&mut self, messages: &[Vec<u8>]) -> Result<()> {
        for burst in messages.chunks(SEND_DEPTH as usize) {
            let (bytes, mut start) = (burst.concat(), 0);
            self.stage(bytes.len())?;
            self.staging.write(0, &bytes);
            for message in burst {
                let range = start..start + message.len();
                start = range.end;
                self.connection
                    .send(SEND_QUEUE, &self.staging, range, None)
                    .inspect_err(|_| self.connection.disconnect())?;
            }
            burst.iter().try_for_each(|_| self.finish("Send"))?;
        }
        Ok(())
    }

    fn slot(&self, slot: u64) -> Range<usize> {
        let start = slot as usize * self.setup.receive_size;
        start..start + self.setup.receive_size
    }

    fn post(&self, slot: u64) -> Result<()> {
        Ok(self
            .connection
            .receive(slot, &self.slots, self.slot(slot))?)
    }

    fn stage(&mut self, length: usize) -> Result<()> {
        if length > self.staging.size() {
            self.staging = Region::new(&self.domain, length, Access::Local)?;
        }
        Ok(())
    }

    /// The next completion. One that failed ends the connection.
    fn completion(&mut self, step: &'static str, timeout: Duration) -> Result<Option<Completion>> {
        loop {
            match self.connection.wait(timeout)? {
                // The completion that explains the flush may still be behind it.
                Event::Completion(done) if done.flushed() => self.connection.disconnect(),
                Event::Completion(done) => {
                    let step = if done.id == SEND_QUEUE {
                        step
                    } else {
                        "Receive"
                    };
                    done.check(step)
                        .inspect_err(|_| self.connection.disconnect())?;
                    return Ok(Some(done));
                }
                Event::Disconnected => return Err(Error::Disconnected),
                Event::Timeout | Event::Readable => return Ok(None),
            }
        }
    }

    /// Waits for one request on the send queue, keeping what arrives meanwhile.
    fn finish(&mut self, step: &'static str) -> Result<()> {
        let (start, limit) = (Instant::now(), self.setup.timeout);
        loop {
            match self.completion(step, limit.saturating_sub(start.elapsed()))? {
                Some(done) if done.id == SEND_QUEUE => return Ok(()),
                Some(done) => self.arrived.push_back(done),
                None => {
                    self.connection.disconnect();
                    return Err(Error::Timeout(step, limit));
                }
            }
        }
    }
}

fn remote(segment: Segment) -> Remote {
    Remote {
        key: segment.handle,
        address: segment.offset,
    }
}

impl Link for RdmaLink {
    fn terms(&self) -> Terms {
        Terms::agree(&self.setup.private_data, &self.peer_private_data)
    }

    fn send(&mut self, message: &[u8], invalidate: Option<u32>) -> Result<()> {
        self.stage(message.len())?;
        self.staging.write(0, message);
        let range = 0..message.len();
        self.connection
            .send(SEND_QUEUE, &self.staging, range, invalidate)?;
        self.finish("Send")
    }

    fn receive(&mut self, timeout: Duration) -> Result<Option<Received>> {
        let next = match self.arrived.pop_front() {
            None => self.completion("Receive", timeout)?,
            kept => kept,
        };
        let Some(done) = next else {
            return Ok(None);
        };
        if done.id == SEND_QUEUE {
            // It outlived its timeout, which ended the connection.
            return Err(Error::Disconnected);
        }
        let start = self.slot(done.id).start;
        let bytes = self.slots.to_vec(start..start + done.length);
        self.post(done.id)?;
        let invalidated = done.invalidated;
        Ok(Some(Received { bytes, invalidated }))
    }

    fn expose(&mut self, contents: &[u8], permit: Permit) -> Result<Segment> {
        let access = match permit {
            Permit::Read => Access::RemoteRead,
            Permit::Write => Access::RemoteWrite,
        };
        let direct = if self.windows {
            Access::Windows
        } else {
            access
        };
        let region = Region::new(&self.domain, contents.len(), direct)?;
        region.write(0, contents);
        let mut window = None;
        if self.windows {
            window = Some(self.connection.bind(SEND_QUEUE, &region, access)?);
            self.finish("bind a memory window")?;
        }
        let remote = window.as_ref().map_or(region.remote(), Window::remote);
        self.exposed.insert(remote.key, (window, region));
        Ok(Segment {
            handle: remote.key,
            length: contents.len() as u32,
            offset: remote.address,
        })
    }

    fn withdraw(&mut self, handle: u32) -> Vec<u8> {
        let Some((window, region)) = self.exposed.remove(&handle) else {
            return Vec::new();
        };
        drop(window);
        // The caller sees only this copy, which the peer cannot reach.
        region.to_vec(0..region.size())
    }

    fn read(&mut self, source: Segment) -> Result<Vec<u8>> {
        let length = source.length as usize;
        self.stage(length)?;
        // Reading a byte again vouches for the whole; see `Connection::read`.
        let reads = match self.soft_roce && length > 0 {
            true => &[length, 1][..],
            false => &[length],
        };
        for &size in reads {
            self.connection
                .read(SEND_QUEUE, &self.staging, 0..size, remote(source))
                .inspect_err(|_| self.connection.disconnect())?;
        }
        reads.iter().try_for_each(|_| self.finish("RDMA Read"))?;
        Ok(self.staging.to_vec(0..length))
    }

    fn write(&mut self, target: Segment, data: &[u8]) -> Result<()> {
        self.stage(data.len())?;
        self.staging.write(0, data);
        self.connection
            .write(SEND_QUEUE, &self.staging, 0..data.len(), remote(target))?;
        self.finish("RDMA Write")
    }
}
