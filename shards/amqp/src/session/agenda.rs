//! What a session still has to do before it reads another frame.
//!
//! One frame can call for many commands, and the engine takes one at a time.

use std::collections::VecDeque;

use trifurca_model::{ConsumerId, Lease, Request, Settlement};

use super::consume::Attachment;
use crate::codec::Method;
use crate::fault::Fault;

/// A larger agenda gives its memory back once it is done.
const KEPT_ACTIONS: usize = 1 << 16;

/// One thing to do. The rare kinds are boxed, since one ack can plan a million settlements.
#[derive(Debug)]
pub(super) enum Action {
    Settle(Lease, Settlement),
    SetWindow(ConsumerId, u32),
    Warn(String),
    Ask(Box<Request>, Box<Question>),
    /// Write `channel.close-ok`.
    ConfirmClose(u16),
    /// Write `basic.recover-ok`.
    ConfirmRecover(u16),
    /// Close a channel with an error.
    Fail(u16, Box<Fault>),
}

/// What a session must remember of a request to handle its reply.
#[derive(Debug)]
pub(super) struct Question {
    pub channel: u16,
    /// The method that a refusal is blamed on.
    pub method_ids: (u16, u16),
    /// The client wants no answer unless it fails.
    pub no_wait: bool,
    pub awaited: Awaited,
}

/// What a request was for.
#[derive(Debug)]
pub(super) enum Awaited {
    Login,
    /// Any success gets this answer.
    Done(Method<'static>),
    /// Likewise, and as in RabbitMQ it is a success that there was nothing to remove.
    Removal(Method<'static>),
    /// `name` is the client's spelling, or empty if the engine picks one.
    Declare {
        name: String,
    },
    /// Whether somebody still waits for direct replies at `name`.
    Requester {
        name: String,
    },
    Purge,
    Delete,
    /// One of the steps that start a consumer.
    Attach(Attachment),
    Cancel {
        tag: Box<[u8]>,
    },
    Get {
        no_ack: bool,
    },
    /// The `basic.return` of each mandatory publish in the transaction.
    Commit {
        returns: Vec<Option<Vec<u8>>>,
    },
    /// The consumers of a channel that has closed are detached, and its leases requeued.
    Detach,
}

/// Actions in the order that they are due.
#[derive(Debug, Default)]
pub(super) struct Agenda(VecDeque<Action>);

impl Agenda {
    #[inline]
    pub fn push(&mut self, action: Action) {
        self.0.push_back(action);
    }

    pub fn ask(&mut self, request: Request, question: Question) {
        self.push(Action::Ask(Box::new(request), Box::new(question)));
    }

    /// Asks ahead of all else, so that nothing comes between the requests of one method.
    pub fn ask_next(&mut self, request: Request, question: Question) {
        self.0.push_front(Action::Ask(Box::new(request), Box::new(question)));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Action> {
        let action = self.0.pop_front();
        if self.0.is_empty() && self.0.capacity() > KEPT_ACTIONS {
            self.0 = VecDeque::new();
        }
        action
    }

    /// Drops every action, and returns the leases that were to be settled.
    pub fn take_leases(&mut self) -> Vec<Lease> {
        let mut leases = Vec::new();
        for action in self.0.drain(..) {
            match action {
                Action::Settle(lease, _) => leases.push(lease),
                Action::Ask(request, _) => {
                    if let Request::Cancel { requeue, .. } = *request {
                        leases.extend(requeue);
                    }
                }
                _ => {}
            }
        }
        leases
    }
}
