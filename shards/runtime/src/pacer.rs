//! The end of a turn: go round again, spin or sleep.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;
use futures_lite::future::{pending, yield_now};
use glommio::io::PollableFd;

use crate::commit_ring::CommitRing;
use crate::courtesy::Courtesy;
use crate::sys::{self, Alarm};
use crate::tasks::Activity;
use crate::{Inbox, Sockets};

/// How long a loop polls for more work before it sleeps, unless told otherwise.
pub const DEFAULT_SPIN: Duration = Duration::from_micros(200);
/// How often a busy loop looks for disk completions. A look costs about 12 µs.
const REACTOR_INTERVAL: Duration = Duration::from_micros(100);
/// A spinning pacer wakes this long before a deadline, since waking takes an uncertain time.
const DEADLINE_LEAD: Duration = Duration::from_micros(100);

/// Paces one thread's loop.
///
/// glommio's reactor runs only while [`Tasks`](crate::Tasks) wait for it, so start every
/// concurrent future through them. While any is in flight, an idle loop sleeps rather than spins.
#[derive(Debug)]
pub struct Pacer {
    spin: Duration,
    worked_at: Instant,
    reactor_ran_at: Instant,
    activity: Rc<Activity>,
    /// None if it never spins, since its core is shared anyway.
    courtesy: Option<Courtesy>,
    alarm: Alarm,
    always_writable: File,
}

impl Pacer {
    /// A pacer that polls for `spin` after work before it sleeps. Pass zero if threads outnumber cores.
    pub fn new(spin: Duration) -> io::Result<Self> {
        let now = Instant::now();
        Ok(Self {
            spin,
            worked_at: now,
            reactor_ran_at: now,
            activity: Rc::default(),
            courtesy: (!spin.is_zero()).then(|| Courtesy::new(now)),
            alarm: Alarm::new()?,
            always_writable: sys::eventfd()?,
        })
    }

    pub(crate) fn activity(&self) -> Rc<Activity> {
        self.activity.clone()
    }

    /// A ring for synced writes, which this pacer watches from now on.
    pub(crate) fn commit_ring(&self) -> io::Result<Rc<CommitRing>> {
        if self.activity.commits.get().is_none() {
            _ = self.activity.commits.set(Rc::new(CommitRing::new()?));
        }
        Ok(self.activity.commits.get().expect("it was just set").clone())
    }

    /// When the last turn that `worked` was ended.
    pub fn worked_at(&self) -> Instant {
        self.worked_at
    }

    /// Ends a turn, and returns when the next is due.
    ///
    /// That is at once if the turn `worked`, since it may have left work over. Otherwise it is when
    /// `sockets` or `inbox` have something, a task finishes, or `deadline` passes. It may be sooner.
    pub async fn end_turn(
        &mut self,
        worked: bool,
        deadline: Option<Instant>,
        sockets: &mut Sockets,
        mut inbox: Option<&mut dyn Inbox>,
    ) {
        if worked {
            self.worked_at = Instant::now();
            self.offer_core(self.worked_at);
            self.advance_tasks(self.worked_at).await;
            self.activity.take_finished();
            return;
        }
        let lead = self.spin.min(DEADLINE_LEAD);
        loop {
            let now = Instant::now();
            self.advance_tasks(now).await;
            if self.activity.take_finished()
                || sockets.wants_turn()
                || inbox.as_mut().is_some_and(|inbox| inbox.wants_turn())
                || deadline.is_some_and(|deadline| deadline <= now)
            {
                return;
            }
            let deadline_is_near = deadline.is_some_and(|deadline| deadline <= now + lead);
            // The kernel's worker for a sync often wakes on this core, and would wait out the spin.
            let may_spin = now - self.worked_at < self.spin && !self.activity.is_running();
            let is_backed_up = self.activity.busy_ring().is_some_and(CommitRing::is_backed_up);
            if !may_spin && !deadline_is_near && !is_backed_up {
                return self.sleep(deadline.map(|deadline| deadline - lead), sockets, inbox).await;
            }
            self.offer_core(now);
            std::hint::spin_loop();
        }
    }

    fn offer_core(&mut self, now: Instant) {
        if let Some(courtesy) = &mut self.courtesy {
            courtesy.offer(now);
        }
    }

    /// Submits the tasks' new I/O at once, and collects their completions at intervals.
    async fn advance_tasks(&mut self, now: Instant) {
        if !self.activity.is_running() {
            return;
        }
        if self.activity.busy_ring().is_some_and(CommitRing::reap) {
            yield_now().await;
        }
        let is_due = self.activity.take_advanced() || now - self.reactor_ran_at >= REACTOR_INTERVAL;
        if is_due && self.activity.needs_reactor() {
            self.run_reactor().await;
            // A task whose operation has just completed may have another to submit.
            if self.activity.take_advanced() && self.activity.needs_reactor() {
                self.run_reactor().await;
            }
            self.reactor_ran_at = Instant::now();
        }
    }

    async fn run_reactor(&self) {
        // glommio polls its rings only when no task is runnable, so yielding is not enough.
        if let Ok(fd) = PollableFd::new(self.always_writable.as_raw_fd()) {
            let _ = fd.writable().await;
        }
        // Tasks that the same poll woke may be queued behind this one.
        yield_now().await;
    }

    async fn sleep(
        &mut self,
        until: Option<Instant>,
        sockets: &Sockets,
        mut inbox: Option<&mut dyn Inbox>,
    ) {
        let doorbell = match inbox.as_mut().map(|inbox| inbox.begin_sleep()) {
            Some(None) => return,
            doorbell => doorbell.flatten(),
        };
        let ring = Some(sockets.ring_fd());
        let alarm = until.map(|until| self.alarm.set(until));
        let commits = self.activity.commits.get().map(|ring| ring.fd());
        if self.activity.needs_reactor() {
            self.activity
                .finish()
                .or(readable(commits))
                .or(readable(ring))
                .or(readable(doorbell))
                .or(readable(alarm))
                .await;
            self.activity.take_finished();
        } else {
            // Each time glommio parks, its `membarrier` interrupts the process's other busy cores.
            sys::wait_readable([commits, ring, doorbell, alarm]);
        }
        if let Some(inbox) = inbox {
            inbox.end_sleep();
        }
    }
}

/// Waits for `fd` in glommio's reactor, and for ever if there is none. A failure is an early wake-up.
async fn readable(fd: Option<RawFd>) {
    let Some(fd) = fd else { return pending().await };
    if let Ok(fd) = PollableFd::new(fd) {
        let _ = fd.readable().await;
    }
}
