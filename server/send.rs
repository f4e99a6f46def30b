// SPDX-License-Identifier: GPL-2.0

//! Sending replies: the RDMA Writes and the Send of one reply go in one post.

use super::request::Notes;
use super::responder::Responder;
use crate::marshal::header::{xid_of, Body, Header, Prefix, MIN_SIZE, VERSION};
use crate::marshal::respond::{Items, NoRoom, Response};
use crate::marshal::{nfs::knows_client, xdr::word};
use crate::sys::{memory::Effort, span::Span, trace};
use crate::verbs::Endpoint;
use kernel::prelude::*;

impl Responder {
    /// Gives back the credit of a call, once.
    pub(super) fn settle(&mut self, notes: &mut Notes) {
        if !core::mem::replace(&mut notes.settled, true) {
            self.grant.settled();
        }
    }

    /// Lifts the limits on a peer that has made no valid call.
    #[cold]
    fn trust(&mut self, endpoint: &mut Endpoint) {
        self.grant.raise();
        endpoint.post_receives(self.grant.receives_wanted(), Effort::Wait);
        self.memory.prove();
        self.start_reads(endpoint);
    }

    /// Posts the Receives that the next grant promises, and gives the header fields with it.
    fn prefix(&mut self, endpoint: &mut Endpoint, xid: u32) -> Prefix {
        self.active = true;
        let posted = endpoint.post_receives(self.grant.receives_wanted(), Effort::Try);
        let credits = word(self.grant.offer(posted));
        Prefix { xid, credits }
    }

    /// Answers a message of `version` with RDMA_ERROR.
    pub(super) fn refuse(&mut self, endpoint: &mut Endpoint, xid: u32, version: u32) -> Result {
        let prefix = self.prefix(endpoint, xid);
        let len = endpoint.send(None, |message| {
            message.encode(|out| prefix.refuse(out, version))
        })?;
        match version {
            VERSION => trace::svcrdma_err_chunk(self.peer.id, xid, len),
            _ => trace::svcrdma_err_vers(self.peer.id, xid, len),
        }
        Ok(())
    }

    /// Queues the `reply` to the call that came with `header`. After ENOMEM nothing has been queued, and it may be tried again.
    pub(super) fn reply(
        &mut self,
        endpoint: &mut Endpoint,
        header: &[u8],
        notes: &mut Notes,
        reply: Span<'_>,
    ) -> Result {
        if endpoint.has_failed() {
            return Ok(());
        }
        self.settle(notes);
        // A connection may begin with a lease renewal, which uses no file handle.
        let is_known = || notes.may_prove && knows_client(|at| reply.word(at)) == Some(true);
        if !self.memory.is_proven() && (self.peer.service.peer_is_valid() || is_known()) {
            self.trust(endpoint);
        }
        let result = match header.len() == MIN_SIZE
            && reply.len().saturating_add(MIN_SIZE) <= self.terms.send
        {
            true => self.queue_plain(endpoint, xid_of(header), reply),
            false => self.queue_reply(endpoint, header, &mut notes.items, reply),
        };
        if result.is_err() {
            trace::svcrdma_send_err(self.peer.id, xid_of(header), reply.len());
        }
        self.flush(endpoint);
        result
    }

    /// The usual case, which needs no plan: all inline, and no chunks to return.
    fn queue_plain(&mut self, endpoint: &mut Endpoint, xid: u32, reply: Span<'_>) -> Result {
        let prefix = self.prefix(endpoint, xid);
        let len = endpoint.send(None, |message| {
            message.encode(|out| prefix.plain(out))?;
            message.gather(reply).map(drop)
        })?;
        trace::svcrdma_post_send(self.peer.id, xid, len);
        Ok(())
    }

    #[inline(never)]
    fn queue_reply(
        &mut self,
        endpoint: &mut Endpoint,
        header: &[u8],
        items: &mut Items,
        reply: Span<'_>,
    ) -> Result {
        let Header { xid, body, .. } = Header::decode(header).map_err(|_| EINVAL)?;
        let (Body::Inline(lists, _) | Body::Chunked(lists)) = body else {
            return Err(EINVAL);
        };
        let conn = self.peer.id;
        items.skip_lengths(|offset| reply.word(offset));
        let response = match Response::plan(lists, items, reply.len(), self.terms.send) {
            Ok(response) => response,
            Err(NoRoom) => {
                trace::svcrdma_small_wrch_err(conn, xid, reply.len());
                return self.refuse(endpoint, xid, VERSION);
            }
        };
        let prefix = self.prefix(endpoint, xid);
        let invalidate = self
            .terms
            .remote_invalidation
            .then(|| lists.sole_handle())
            .flatten();

        let mut segments = 0usize;
        endpoint.batch(None, |endpoint| {
            response.writes(|offset, part| {
                trace::svcrdma_encode_wseg(conn, xid, part.handle, part.length, part.offset);
                segments = segments.saturating_add(1);
                endpoint.write(reply.after(offset), part)
            })?;
            let len = endpoint.send(None, |message| {
                message.invalidate(invalidate);
                message.encode(|out| response.encode(out, prefix))?;
                if !response.is_inline() {
                    return Ok(());
                }
                response.remainder(|start, len| message.gather(reply.slice(start, len)).map(drop))
            })?;
            trace::svcrdma_post_send(conn, xid, len);
            Ok(())
        })?;
        self.peer.server.counters.write.add(segments);
        Ok(())
    }
}
