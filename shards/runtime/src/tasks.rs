//! Futures that run beside a loop, and whose results the loop collects.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::Pacer;
use crate::commit_ring::CommitRing;

/// What a pacer knows of its tasks.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    running: Cell<usize>,
    /// A task has run, so it may have I/O that glommio has yet to submit.
    advanced: Cell<bool>,
    /// A task has finished and the loop has not had a turn since.
    finished: Cell<bool>,
    sleeper: RefCell<Option<Waker>>,
    pub(crate) commits: OnceCell<Rc<CommitRing>>,
}

impl Activity {
    pub(crate) fn is_running(&self) -> bool {
        self.running.get() > 0
    }

    /// The commit ring, if a task waits for it.
    pub(crate) fn busy_ring(&self) -> Option<&CommitRing> {
        self.commits.get().map(|ring| &**ring).filter(|ring| ring.in_flight() > 0)
    }

    /// Whether a task waits for anything else.
    pub(crate) fn needs_reactor(&self) -> bool {
        self.running.get() > self.commits.get().map_or(0, |ring| ring.in_flight())
    }

    pub(crate) fn take_advanced(&self) -> bool {
        self.advanced.take()
    }

    pub(crate) fn take_finished(&self) -> bool {
        self.finished.take()
    }

    /// Resolves once a task has finished.
    pub(crate) async fn finish(&self) {
        poll_fn(|cx| {
            if self.finished.get() {
                return Poll::Ready(());
            }
            self.sleeper.replace(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

/// Waits for `time`, inside one of the [`Tasks`].
pub async fn sleep(time: Duration) {
    glommio::timer::sleep(time).await;
}

/// A set of running futures, usually [`Disk`](crate::Disk) operations. The caller bounds their number.
#[derive(Debug)]
pub struct Tasks<T> {
    activity: Rc<Activity>,
    results: Rc<RefCell<VecDeque<T>>>,
    uncollected: usize,
}

impl<T: 'static> Tasks<T> {
    /// An empty set. `pacer` keeps its tasks moving, and wakes the loop when one finishes.
    pub fn new(pacer: &Pacer) -> Self {
        Self { activity: pacer.activity(), results: Rc::default(), uncollected: 0 }
    }

    /// Runs `future` up to its first wait, and leaves it running even if the set is dropped.
    /// Must be called inside [`Executor::block_on`](crate::Executor::block_on).
    pub fn spawn(&mut self, future: impl Future<Output = T> + 'static) {
        let (activity, results) = (self.activity.clone(), self.results.clone());
        self.uncollected += 1;
        activity.running.update(|running| running + 1);
        glommio::spawn_local(async move {
            let mut future = pin!(future);
            let result = poll_fn(|cx| {
                let poll = future.as_mut().poll(cx);
                activity.advanced.update(|advanced| advanced || poll.is_pending());
                poll
            })
            .await;
            results.borrow_mut().push_back(result);
            activity.running.update(|running| running - 1);
            activity.finished.set(true);
            if let Some(sleeper) = activity.sleeper.take() {
                sleeper.wake();
            }
        })
        .detach();
    }

    /// Takes a result, in the order of finishing.
    pub fn pop(&mut self) -> Option<T> {
        let result = self.results.borrow_mut().pop_front()?;
        self.uncollected -= 1;
        Some(result)
    }

    /// How many tasks are running or have a result waiting.
    pub fn len(&self) -> usize {
        self.uncollected
    }

    /// Whether every task has finished and had its result taken.
    pub fn is_empty(&self) -> bool {
        self.uncollected == 0
    }
}
