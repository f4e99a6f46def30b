// SPDX-License-Identifier: GPL-2.0

//! What the server does with each message.

use super::request::Shape;
use super::responder::Responder;
use crate::marshal::header::{xid_of, Defect};
use crate::marshal::layout::{judge, Arrangement, Verdict};
use crate::sys::{memory::Effort, trace};
use crate::verbs::{Endpoint, Message, Reason};
use kernel::prelude::*;

fn trace_defect(conn: u32, message: &[u8], defect: Defect) {
    let event = match defect {
        Defect::Short => trace::svcrdma_decode_short_err,
        Defect::Version(_) => trace::svcrdma_decode_badvers_err,
        Defect::Unanswerable => trace::svcrdma_decode_drop_err,
        Defect::Type => trace::svcrdma_decode_badproc_err,
        Defect::Lists => trace::svcrdma_decode_parse_err,
    };
    event(conn, xid_of(message), message.len());
}

impl Responder {
    /// Handles the messages that have come, and says whether there is room for the work of more.
    pub(super) fn receive(&mut self, endpoint: &mut Endpoint) -> bool {
        let mut received = 0usize;
        while let Some(message) = endpoint.receive() {
            received = received.saturating_add(1);
            if let Err(reason) = self.dispatch(endpoint, message) {
                endpoint.fail(reason);
            }
        }
        if received > 0 {
            self.active = true;
            self.counters.recv.add(received);
            endpoint.post_receives(self.grant.receives_wanted(), Effort::Try);
        }
        self.start_reads(endpoint);
        self.flush(endpoint)
    }

    fn dispatch(&mut self, endpoint: &mut Endpoint, message: Message) -> Result<(), Reason> {
        let (conn, bytes) = (self.peer.id, message.bytes());
        let mut result = Ok(());
        match judge(bytes, self.peer.service.max_message) {
            Verdict::Call(call) => {
                trace::svcrdma_decode_rqst(conn, xid_of(bytes), bytes.len());
                let shape = Shape::of(&call, self.terms.send);
                return self.admit(message, shape);
            }
            Verdict::ReverseReply { credits, rpc } => {
                self.callbacks.answered(xid_of(bytes), credits, rpc)
            }
            Verdict::Refuse(version, defect) => {
                trace_defect(conn, bytes, defect);
                result = self.refuse(endpoint, xid_of(bytes), version);
            }
            Verdict::Drop(defect) => trace_defect(conn, bytes, defect),
        }
        endpoint.recycle(message);
        result.map_err(Reason::at("refusing a call"))
    }

    fn admit(&mut self, message: Message, shape: Shape) -> Result<(), Reason> {
        if self.grant.unanswered() >= self.max_calls {
            return Err(Reason::Other("the client has overrun its credits"));
        }
        let mut request = self
            .spares
            .take(Effort::Wait)
            .map_err(Reason::at("taking a call"))?;
        request.begin(message, shape);
        self.grant.arrived();
        match shape.arrangement {
            Arrangement::Inline => self.make_ready(request),
            // Each queue has room for all the calls that are tolerated.
            _ => drop(self.waiting.push(request)),
        }
        Ok(())
    }
}
