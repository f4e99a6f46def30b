// SPDX-License-Identifier: GPL-2.0

//! Sending a call: its registrations and its Send go in one post.

use super::memreg::{Chunk, Target};
use super::session::{Pending, Session};
use super::stats::Stat;
use crate::marshal::call::{call_form, encode, reply_form, Form, Offer, Shape};
use crate::marshal::header::{Prefix, MIN_SIZE};
use crate::marshal::nfs::{is_repeatable, CALL_START};
use crate::marshal::{chunks::total, limits::Strategy, xdr::word};
use crate::sunrpc::Call;
use crate::sys::compat::ENOTCONN;
use crate::sys::{count, log, memory::Effort, span::Span, trace};
use crate::verbs::{Access, Endpoint, ExposeError, Outgoing, Reason};
use kernel::{page::PAGE_SIZE, prelude::*, sync::atomic::Relaxed};

/// Why a call has not been sent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Obstacle {
    NoBuffer,
    NoRegion,
    /// Of memory, or of the device's mappings.
    Shortage,
    /// This connection can never carry it.
    TooLarge,
}

impl Session {
    /// Has the errors of [`Transport::send`](crate::sunrpc::Transport::send).
    pub(super) fn send(&mut self, endpoint: &mut Endpoint, call: &Call<'_>) -> Result {
        let xid = call.xid();
        if call.transmissions() > 1 && self.calls.find(|pending| pending.xid == xid).is_some() {
            // Two replies could not be told apart, and the first may never return its credit.
            endpoint.fail(Reason::Other("a call had to be sent again"));
        }
        if endpoint.has_failed() {
            return Err(ENOTCONN);
        }
        if !self.allowance.available() || self.draining.is_some() || endpoint.is_backlogged() {
            return self.pause();
        }
        let Err(obstacle) = self.try_send(endpoint, call) else {
            return Ok(());
        };
        let (client, len) = (&self.client, call.message().len());
        client.stats.add(Stat::FailedMarshals, 1);
        trace::xprtrdma_marshal_failed(client.id, xid, len);
        match obstacle {
            Obstacle::TooLarge => return self.refuse(endpoint, call),
            Obstacle::NoBuffer => client.stats.add(Stat::BufferWaits, 1),
            Obstacle::NoRegion => trace::xprtrdma_nomrs_err(client.id, xid, len),
            Obstacle::Shortage => {}
        }
        // A reply, a completion, a new region or at last the timer ends the pause.
        self.pause()
    }

    fn pause(&mut self) -> Result {
        self.paused = true;
        self.client.xprt.pause();
        Err(EAGAIN)
    }

    #[cold]
    fn refuse(&self, endpoint: &Endpoint, call: &Call<'_>) -> Result {
        let [shape, room] = call.shapes();
        let payload = shape.pages.max(room.pages);
        if (shape.eligible || room.eligible) && self.client.must_carry(payload) {
            endpoint.fail(Reason::Other("its device cannot carry the mount's sizes"));
            return Err(ENOTCONN);
        }
        log::client(format_args!(
            "{}: call {:#010x} does not fit the {} strategy: it has {} bytes, and its reply up to {}",
            self.client.address(),
            call.xid(),
            self.plan.strategy.name(),
            shape.size(),
            room.size(),
        ));
        call.fail(EMSGSIZE);
        Ok(())
    }

    fn try_send(&mut self, endpoint: &mut Endpoint, call: &Call<'_>) -> Result<(), Obstacle> {
        if !self.post_receives(endpoint, 1, Effort::Try) {
            return Err(Obstacle::NoBuffer);
        }
        // Calls that only wait for their fence have returned their credits.
        (self.calls.reserve(1, Effort::Try.flags())).map_err(|_| Obstacle::Shortage)?;
        let mut pending = self
            .spares
            .take(Effort::Try)
            .map_err(|_| Obstacle::Shortage)?;
        let result = self.marshal(endpoint, call, &mut pending);
        let short = result == Err(Obstacle::NoRegion);
        if (short || !pending.window.is_empty())
            && self
                .supply
                .is_some_and(|supply| supply.is_due(endpoint, short))
        {
            self.short_of_regions = true;
            self.client.chores.kick();
        }
        if result.is_ok() {
            self.allowance.sent();
            // The room was reserved above.
            let _ = self.calls.push(pending);
        } else {
            endpoint.discard(&mut pending.window);
            self.retire(pending);
        }
        result
    }

    /// Takes back the record of a call that has no window.
    pub(super) fn retire(&mut self, mut pending: KBox<Pending>) {
        for staging in pending
            .staging
            .iter_mut()
            .filter(|staging| !staging.is_empty())
        {
            self.memreg.reclaim(staging);
        }
        (pending.fencing, pending.abandoned) = (false, None);
        self.spares.put(pending);
    }

    /// Without chunks, whether a call is sent although its reply may be too large. Only a READ's
    /// estimate is to be believed: the others are far above most real replies.
    fn is_worth_trying(&self, room: &Shape) -> bool {
        let fits = room.size().saturating_add(MIN_SIZE) <= self.plan.terms.receive;
        let is_read = room.eligible && room.pages > PAGE_SIZE;
        fits || !is_read
    }

    fn reply_form(&self, room: &Shape) -> Form {
        match self.plan.strategy {
            Strategy::InlineOnly if self.is_worth_trying(room) => Form::Inline,
            _ => reply_form(
                room,
                self.terms.receive,
                self.plan.item_segments(room.pages),
            ),
        }
    }

    fn marshal(
        &mut self,
        endpoint: &mut Endpoint,
        call: &Call<'_>,
        pending: &mut Pending,
    ) -> Result<(), Obstacle> {
        let (xid, [shape, room]) = (call.xid(), call.shapes());
        (pending.xid, pending.room) = (xid, room);
        pending.offer.reset(self.reply_form(&room));
        let (stats, window, [call_staging, reply_staging]) = (
            &self.client.stats,
            &mut pending.window,
            &mut pending.staging,
        );
        let mut expose = |offer: &mut Offer, access, staging, span| {
            let target = Target {
                endpoint,
                window,
                offer,
                access,
                xid,
                stats,
            };
            self.memreg
                .expose(Chunk { target, staging }, span)
                .map_err(|error| match error {
                    ExposeError::NoRegion => Obstacle::NoRegion,
                    ExposeError::NoMapping => Obstacle::Shortage,
                    ExposeError::Unsuitable => Obstacle::TooLarge,
                })
        };
        if let Some((start, len)) = room.chunk(pending.offer.form()) {
            expose(
                &mut pending.offer,
                Access::Write,
                reply_staging,
                call.reply_room().slice(start, len),
            )?;
        }
        let (rpc, reads) = (call.message(), &mut self.reads);
        reads.reset(call_form(
            &shape,
            self.terms.send,
            self.plan.item_segments(shape.pages),
            &pending.offer,
        ));
        pending.payload = shape.pages;
        pending.runs_once = !self.client.moveable.load(Relaxed) && {
            let mut start = [0; CALL_START];
            rpc.read(&mut start);
            !is_repeatable(&start)
        };
        if let Some((start, len)) = shape.chunk(reads.form()) {
            expose(reads, Access::Read, call_staging, rpc.slice(start, len))?;
        }

        let (credits, mut copied) = (word(self.allowance.requested()), 0);
        let sent = endpoint.send(Some(&mut pending.window), |message| {
            message.encode(|out| {
                encode(out, Prefix { xid, credits }, &shape, reads, &pending.offer)
            })?;
            copied = add_inline_part(message, rpc, &shape, reads.form(), self.lends)?;
            (message.len() <= self.terms.send)
                .then_some(())
                .ok_or(EMSGSIZE)
        });
        let len = sent.map_err(|error| match error {
            ENOMEM => Obstacle::NoBuffer,
            _ => Obstacle::TooLarge,
        })?;
        stats.add(Stat::CopiedToSend, copied);
        if !pending.window.is_empty() {
            self.count_chunks(endpoint, pending);
        }
        trace::xprtrdma_post_send(self.client.id, xid, len);
        Ok(())
    }

    fn count_chunks(&self, endpoint: &mut Endpoint, pending: &Pending) {
        let stats = &self.client.stats;
        let note = |offer: &Offer, stat, event: fn(u32, u32, u32, u32, u64)| {
            for segment in offer.segments() {
                event(
                    self.client.id,
                    pending.xid,
                    segment.handle,
                    segment.length,
                    segment.offset,
                );
            }
            stats.add(stat, offer.segments().len());
            total(offer.segments().iter().copied())
        };
        let fetched = note(&self.reads, Stat::ReadSegments, trace::xprtrdma_chunk_read);
        count(&mut endpoint.counters.bytes_sent, fetched);
        stats.add(Stat::LongCalls, (self.reads.form() == Form::Whole).into());
        let offered = match pending.offer.form() {
            Form::Whole => note(
                &pending.offer,
                Stat::ReplySegments,
                trace::xprtrdma_chunk_reply,
            ),
            _ => note(
                &pending.offer,
                Stat::WriteSegments,
                trace::xprtrdma_chunk_write,
            ),
        };
        stats.add(Stat::BytesOffered, offered);
    }
}

/// Adds what of `rpc` is in no chunk, and gives the bytes of its pages that were copied.
fn add_inline_part(
    message: &mut Outgoing,
    rpc: Span<'_>,
    shape: &Shape,
    form: Form,
    lend: bool,
) -> Result<usize> {
    match form {
        Form::Inline if lend => message.gather(rpc),
        Form::Inline => message.copy(rpc).map(|()| shape.pages),
        Form::Item => {
            message.copy(rpc.slice(0, shape.head))?;
            message.copy(rpc.after(shape.after_item())).map(|()| 0)
        }
        Form::Whole => Ok(0),
    }
}
