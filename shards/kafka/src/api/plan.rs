//! Work that takes any number of engine requests, each chosen from the reply to the last.

use std::{fmt, vec};

use trifurca_model::{Refusal, Reply, Request};

/// What is left to do for a `T`.
pub(crate) enum Plan<T> {
    Done(T),
    Ask(Box<Request>, Rest<T>),
}

/// How a [`Plan`] goes on from the engine's reply.
pub(crate) struct Rest<T>(Box<dyn FnOnce(Result<Reply, Refusal>) -> Plan<T> + Send>);

impl<T> Rest<T> {
    pub fn resume(self, reply: Result<Reply, Refusal>) -> Plan<T> {
        self.0(reply)
    }
}

impl Plan<Result<Reply, Refusal>> {
    pub fn ask(request: Request) -> Self {
        Self::Ask(request.into(), Rest(Box::new(Self::Done)))
    }
}

impl<T: Send + 'static> Plan<T> {
    pub fn then<U>(self, next: impl FnOnce(T) -> Plan<U> + Send + 'static) -> Plan<U> {
        match self {
            Self::Done(value) => next(value),
            Self::Ask(request, rest) => {
                Plan::Ask(request, Rest(Box::new(|reply| rest.resume(reply).then(next))))
            }
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U + Send + 'static) -> Plan<U> {
        self.then(|value| Plan::Done(change(value)))
    }

    /// Carries the plans out in turn.
    pub fn all(plans: Vec<Self>) -> Plan<Vec<T>> {
        Self::gather(Vec::new(), plans.into_iter())
    }

    fn gather(mut done: Vec<T>, mut left: vec::IntoIter<Self>) -> Plan<Vec<T>> {
        loop {
            match left.next() {
                None => return Plan::Done(done),
                Some(Self::Done(value)) => done.push(value),
                Some(asking) => {
                    return asking.then(|value| {
                        done.push(value);
                        Self::gather(done, left)
                    });
                }
            }
        }
    }
}

impl<T> fmt::Debug for Plan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(_) => f.write_str("Done"),
            Self::Ask(request, _) => f.debug_tuple("Ask").field(request).finish(),
        }
    }
}

impl<T> fmt::Debug for Rest<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rest")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits;

    #[test]
    fn the_longest_list_of_plans_runs_in_order_without_growing_the_stack() {
        let item = |number| match number % 1000 {
            0..500 => Plan::Done(number),
            _ => Plan::ask(Request::Status).map(move |_| number),
        };
        let mut plan = Plan::all((0..limits::REQUEST_ITEMS).map(item).collect());
        let done = loop {
            match plan {
                Plan::Done(done) => break done,
                Plan::Ask(_, rest) => plan = rest.resume(Ok(Reply::Done)),
            }
        };
        assert!(done.into_iter().eq(0..limits::REQUEST_ITEMS));
    }
}
