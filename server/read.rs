// SPDX-License-Identifier: GPL-2.0

//! Fetching Read chunks.

use super::request::Request;
use super::responder::{Peer, Responder};
use crate::marshal::header::{direction, Direction, VERSION};
use crate::marshal::layout::{judge, Arrangement, Source, Verdict};
use crate::marshal::xdr::UNIT;
use crate::sys::{span::Span, trace};
use crate::verbs::{Endpoint, Reason};
use kernel::prelude::*;

impl Responder {
    /// Starts to fetch the calls that wait, in order, as far as pages and the Send Queue allow.
    pub(super) fn start_reads(&mut self, endpoint: &mut Endpoint) {
        while let Some(request) = self.waiting.get_mut(0) {
            if endpoint.is_backlogged() || endpoint.has_failed() {
                return self.memory.withdraw();
            }
            let size = request.shape.sink_size;
            if size > 0 {
                // After ENOMEM the timer tries again.
                if self.memory.fill(&mut request.pages, size) != Ok(true) {
                    return;
                }
                match queue_reads(endpoint, request, &self.peer) {
                    Ok(segments) => self.peer.server.counters.read.add(segments),
                    Err(ENOMEM) => {
                        self.memory.taken(&request.pages);
                        return self.memory.reclaim(&mut request.pages);
                    }
                    Err(error) => {
                        return endpoint.fail(Reason::Failed("fetching a Read chunk", error))
                    }
                }
                self.reading = true;
            }
            if let Some(request) = self.waiting.pop() {
                // Each queue has room for all the calls that are tolerated.
                let _ = self.fetching.push(request);
            }
            self.pass_inline_calls();
            self.flush(endpoint);
        }
    }

    /// Lets the calls go on that have only waited for those before them.
    fn pass_inline_calls(&mut self) {
        while (self.fetching.get_mut(0)).is_some_and(|request| request.shape.sink_size == 0) {
            if let Some(request) = self.fetching.pop() {
                self.make_ready(request);
            }
        }
    }

    /// The oldest call that was being fetched is complete.
    pub(super) fn fetched(&mut self, endpoint: &mut Endpoint) {
        let Some(mut request) = self.fetching.pop() else {
            return;
        };
        let (xid, size) = (request.xid(), request.shape.sink_size);
        trace::svcrdma_wc_read(self.peer.id, 0, size);
        if endpoint.doubts_reads() && !is_whole(endpoint, &request, &self.peer) {
            return endpoint.fail(Reason::Other(
                "the device completed a Read without all its data",
            ));
        }
        if !self.memory.is_proven() {
            endpoint.trim();
        }
        // Only now can it be seen whether a long call is the one that its header announced.
        let is_announced = request.shape.arrangement != Arrangement::Whole || {
            let mut start = [0; 2 * UNIT];
            Span::of_pages(&request.pages, size).read(&mut start);
            direction(&start, xid) == Some(Direction::Call)
        };
        if is_announced {
            self.make_ready(request);
        } else {
            trace::svcrdma_decode_parse_err(self.peer.id, xid, size);
            self.memory.taken(&request.pages);
            self.settle(&mut request.notes);
            self.release(endpoint, request);
            if let Err(error) = self.refuse(endpoint, xid, VERSION) {
                endpoint.fail(Reason::Failed("refusing a call", error));
            }
        }
        self.pass_inline_calls();
    }
}

/// Whether all the Reads of `request`, which have completed, have brought their data.
fn is_whole(endpoint: &Endpoint, request: &Request, peer: &Peer) -> bool {
    let Verdict::Call(call) = judge(request.bytes(), peer.service.max_message) else {
        return false;
    };
    let checked = call.pieces(|offset, source| match source {
        Source::Remote(part) if !endpoint.has_read(&request.pages, offset, part) => Err(()),
        _ => Ok(()),
    });
    checked.is_ok()
}

/// Queues all the Reads of `request`, or none, and gives the number of its segments.
fn queue_reads(endpoint: &mut Endpoint, request: &Request, peer: &Peer) -> Result<usize> {
    let Verdict::Call(call) = judge(request.bytes(), peer.service.max_message) else {
        return Err(EINVAL);
    };
    let (xid, sink) = (
        request.xid(),
        Span::of_pages(&request.pages, call.sink_size),
    );
    let (conn, mut segments) = (peer.id, 0usize);
    let queued = endpoint.batch(Some(xid), |endpoint| {
        let mut last = None;
        call.pieces(|offset, source| match source {
            Source::Local(bytes) => {
                sink.after(offset).write(bytes);
                Ok(())
            }
            Source::Remote(part) => {
                trace::svcrdma_decode_rseg(conn, xid, part.handle, part.length, part.offset);
                segments = segments.saturating_add(1);
                last = Some((offset, part));
                endpoint.read(&request.pages, offset, part)
            }
        })?;
        last.map_or(Ok(()), |(offset, part)| {
            endpoint.confirm_reads(&request.pages, offset, part)
        })
    })?;
    trace::svcrdma_post_read_chunk(conn, xid, call.sink_size);
    queued.then_some(segments).ok_or(EINVAL)
}
