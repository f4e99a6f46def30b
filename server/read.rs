// SPDX-License-Identifier: GPL-2.0

//! Fetching Read chunks.

use super::request::Request;
use super::responder::Responder;
use crate::marshal::header::{direction, Direction, VERSION};
use crate::marshal::layout::{judge, Arrangement, Source, Verdict};
use crate::marshal::xdr::UNIT;
use crate::sys::{memory::Effort, span::Span, trace};
use crate::verbs::{Endpoint, Reason};
use kernel::{page::PAGE_SIZE, prelude::*};

/// The most pages that one client's calls hold before a thread takes them.
const READ_BUDGET: usize = (16 << 20) / PAGE_SIZE;

impl Responder {
    /// Starts to fetch the calls that wait, in order, as far as pages and the Send Queue allow.
    pub(super) fn start_reads(&mut self, endpoint: &mut Endpoint) {
        while let Some(request) = self.waiting.get_mut(0) {
            let size = request.shape.sink_size;
            let held = self.read_pages.saturating_add(size.div_ceil(PAGE_SIZE));
            if (held > READ_BUDGET && self.read_pages > 0)
                || endpoint.is_backlogged()
                || endpoint.has_failed()
            {
                return;
            }
            let (conn, limit) = (self.peer.id, self.peer.service.max_message);
            let filled = self.pool.fill(&mut request.pages, size, Effort::Wait);
            match filled.and_then(|()| queue_reads(endpoint, request, conn, limit)) {
                Ok(segments) => self.counters.read.add(segments),
                // The timer tries again.
                Err(ENOMEM) => return,
                Err(error) => return endpoint.fail(Reason::Failed("fetching a Read chunk", error)),
            }
            (self.read_pages, self.reading) = (held, true);
            if let Some(request) = self.waiting.pop() {
                // Each queue has room for all the calls that are tolerated.
                let _ = self.fetching.push(request);
            }
            self.flush(endpoint);
        }
    }

    /// The oldest call that was being fetched is complete.
    pub(super) fn fetched(&mut self, endpoint: &mut Endpoint) {
        let Some(mut request) = self.fetching.pop() else {
            return;
        };
        let (xid, size) = (request.xid(), request.shape.sink_size);
        trace::svcrdma_wc_read(self.peer.id, 0, size);
        if request.shape.arrangement == Arrangement::Whole {
            // Only now can it be seen whether this is the call that its header announced.
            let mut start = [0; 2 * UNIT];
            Span::of_pages(&request.pages, size).read(&mut start);
            if direction(&start, xid) != Some(Direction::Call) {
                trace::svcrdma_decode_parse_err(self.peer.id, xid, size);
                self.read_pages = self.read_pages.saturating_sub(request.pages.len());
                self.settle(&mut request.notes);
                self.release(endpoint, request);
                if let Err(error) = self.refuse(endpoint, xid, VERSION) {
                    endpoint.fail(Reason::Failed("refusing a call", error));
                }
                return;
            }
        }
        self.make_ready(request);
    }
}

/// Queues all the Reads of `request`, or none, and gives the number of its segments.
fn queue_reads(
    endpoint: &mut Endpoint,
    request: &Request,
    conn: u32,
    limit: usize,
) -> Result<usize> {
    let Verdict::Call(call) = judge(request.bytes(), limit) else {
        return Err(EINVAL);
    };
    let (xid, sink) = (
        request.xid(),
        Span::of_pages(&request.pages, call.sink_size),
    );
    let mut segments = 0usize;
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
