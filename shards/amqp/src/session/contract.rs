//! What the engine calls: the session's side of the contract in the model.

use trifurca_model::{
    CloseReason, ConsumerId, Delivery, Footprint, Lease, Liveness, Outcome, Receipt, RecordPlace,
    Refusal, Reply, Scratch, Settlement, Step, Violation,
};

use super::agenda::{Action, Awaited};
use super::channel::Channel;
use super::confirms::Ticket;
use super::handshake::Phase;
use super::{Session, Shared, assembly, publish, streams};
use crate::codec::{self, Frame, Method};
use crate::fault::{Code, Fault};

impl trifurca_model::Session for Session {
    fn receive<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Violation> {
        match self.phase {
            Phase::Header => return self.protocol_header(input, out),
            Phase::Closed => return Ok(Step { consumed: input.len(), command: None }),
            _ => {}
        }
        if !self.shared.agenda.is_empty()
            && let Some(command) = self.next_command(out)?
        {
            return Ok(Step { consumed: 0, command: Some(command) });
        }
        let frame = match Frame::decode(input, self.shared.terms.frame_max) {
            Ok(Some(frame)) => frame,
            Ok(None) => return Ok(Step::default()),
            Err(error) => return Err(self.abort(&error.into(), out)),
        };
        let mut step = match self.frame(frame, input, scratch, out) {
            Ok(step) => step,
            Err(fault) => {
                self.fail(frame.channel, &fault, out)?;
                Step { consumed: frame.size(), command: None }
            }
        };
        // A closed channel's consumers are cancelled in this very step, so that no delivery can
        // come for a channel that is gone.
        if step.command.is_none() && !self.shared.agenda.is_empty() {
            step.command = self.next_command(out)?;
        }
        Ok(step)
    }

    fn footprint(&self, input: &[u8]) -> Footprint {
        assembly::footprint(&self.shared, input)
    }

    fn reply(&mut self, reply: Result<Reply, Refusal>, out: &mut Vec<u8>) -> Result<(), Violation> {
        let question = self.question.take().expect("the engine replies only to a request");
        if matches!(self.phase, Phase::Closed) {
            if let Ok(Reply::Got { lease, .. }) = reply {
                self.shared.agenda.push(Action::Settle(lease, Settlement::Requeue));
            }
            return Ok(());
        }
        let (number, method_ids) = (question.channel, question.method_ids);
        let result = match (&question.awaited, self.channels.open_mut(number)) {
            (Awaited::Login, _) => self.on_logged_in(reply, out),
            (_, Some(channel)) => channel.reply(question, reply, &mut self.shared, out),
            (_, None) => Ok(()),
        };
        let Err(fault) = result.map_err(|fault| fault.in_method(method_ids)) else { return Ok(()) };
        if number == 0 || !fault.spares_connection() {
            return Err(self.abort(&fault, out));
        }
        self.doom(number, fault);
        Ok(())
    }

    fn published(
        &mut self,
        receipt: Receipt,
        outcome: Outcome,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let ticket = Ticket::from(receipt);
        if self.is_open()
            && let Some(channel) = self.channels.open_mut(ticket.channel)
            && channel.opening == ticket.opening
        {
            if channel.confirms.resolve(ticket, outcome, out) {
                self.confirming.push(ticket.channel);
            } else if outcome == Outcome::Denied {
                self.doom(ticket.channel, publish::denied().in_method(publish::PUBLISH));
            }
        }
        Ok(())
    }

    fn turned_away(&mut self, refusal: &Refusal, _out: &mut Vec<u8>) -> bool {
        self.doom(self.latest_channel, Fault::from(refusal.clone()).in_method(publish::PUBLISH));
        true
    }

    fn blocked(&mut self, reason: Option<&str>, out: &mut Vec<u8>) {
        if self.is_open() && self.shared.terms.peer.hears_blocks {
            let blocked = |reason| Method::ConnectionBlocked { reason: str::as_bytes(reason) };
            reason.map_or(Method::ConnectionUnblocked, blocked).write(0, out);
        }
    }

    fn has_room(&self, consumer: ConsumerId) -> bool {
        let Some(consumer) = self.shared.consumers.get(&consumer) else { return false };
        let has_room = |channel: &Channel| channel.has_room(consumer);
        self.is_open() && self.channels.open_ref(consumer.channel).is_some_and(has_room)
    }

    fn limit_of(&self, consumer: ConsumerId) -> u16 {
        self.shared.consumers.get(&consumer).map_or(0, |consumer| consumer.channel)
    }

    fn deliver(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        let Shared { consumers, terms, key, .. } = &mut self.shared;
        if matches!(self.phase, Phase::Open)
            && let Some(consumer) = consumers.get(&delivery.consumer)
            && consumer.is_announced()
            && let Some(channel) = self.channels.open_mut(consumer.channel)
        {
            channel.deliver(consumer, delivery, terms.frame_max, key, out);
            return true;
        }
        false
    }

    fn deliver_record(
        &mut self,
        delivery: &Delivery<'_>,
        place: RecordPlace,
        out: &mut Vec<u8>,
    ) -> bool {
        let mut delivery = *delivery;
        let properties = streams::with_place(delivery.message.metadata.bytes, place);
        delivery.message.metadata.bytes = &properties;
        self.deliver(&delivery, out)
    }

    fn cancelled(
        &mut self,
        consumer: ConsumerId,
        _reason: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        if self.is_open()
            && let Some(consumer) = self.shared.consumers.remove(&consumer)
            && let Some(channel) = self.channels.open_mut(consumer.channel)
        {
            channel.cancelled(&consumer, &self.shared.terms, out);
        }
        Ok(())
    }

    fn overdue(&mut self, lease: Lease, reason: &str, _out: &mut Vec<u8>) -> Result<(), Violation> {
        let is_holder = |channel: &Channel| !channel.is_doomed && channel.holds(lease);
        let holder = match self.shared.consumers.get(&lease.consumer) {
            Some(consumer) => self.channels.open_ref(consumer.channel).filter(|it| is_holder(it)),
            // It came from `basic.get`, or has outlived its consumer.
            None => self.channels.all_open_mut().map(|it| &*it).find(|it| is_holder(it)),
        };
        if let Some(number) = holder.map(|channel| channel.number) {
            self.doom(number, Code::PreconditionFailed.because(reason));
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        self.write_confirms(out);
    }

    fn liveness(&self) -> Liveness {
        self.shared.terms.liveness()
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        if !matches!(self.phase, Phase::Header | Phase::Closed) {
            codec::write_heartbeat(out);
        }
    }

    fn close(&mut self, reason: CloseReason, out: &mut Vec<u8>) {
        let reason = match reason {
            CloseReason::ShuttingDown => "the broker is shutting down",
            CloseReason::Silent => "the client was silent for too long",
            CloseReason::Revoked => "the user's rights have changed",
            CloseReason::Evicted => "an administrator has closed the connection",
            CloseReason::TakenOver => "another connection took over",
            CloseReason::OverBudget(excess) => {
                self.abort(&Code::ResourceError.because(excess.reason()), out);
                return;
            }
        };
        self.abort(&Code::ConnectionForced.because(reason), out);
    }

    fn take_leases(&mut self) -> Vec<Lease> {
        let mut leases = self.shared.agenda.take_leases();
        for channel in self.channels.all_open_mut() {
            channel.take_leases(&mut self.shared.uncommitted_bytes, |lease| leases.push(lease));
        }
        leases
    }
}
