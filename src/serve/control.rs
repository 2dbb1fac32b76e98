//! The control thread: serves HTTP, has logins checked, watches the shards, the disk and the
//! certificates, and obeys signals.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::TcpListener;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{MissedTickBehavior, interval};
use trifurca_engine::{AdminTicket, Listener};
use trifurca_logins::Verifier;
use trifurca_model::{Refusal, Reply};

use super::ending;
use super::mail::{Mail, Post, ToControl, ToShard};
use super::opening::Opening;
use super::tls::Certificates;
use crate::api::{AdminCall, Api, Setup};
use crate::ballast::Ballast;
use crate::memory;
use crate::space::{self, Space};
use crate::units::rounded_bytes;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// A shard that leaves a ping unanswered for this many watches is reported.
const STALL_WATCHES: u32 = 10;

/// For how many watches a write may wait for space before that is reported, or ends a stop.
const SPENT_WATCHES: u32 = 3;

/// How many admin requests may be with the shards at once.
const ADMIN_CALLS: usize = 256;

pub struct Control {
    pub post: Post,
    pub listeners: Vec<TcpListener>,
    /// Of each listener.
    pub terms: Arc<[Listener]>,
    /// The other sites whose pages may use the API.
    pub origins: Vec<String>,
    /// Printed once clients are served.
    pub banner: String,
    /// Each shard's result, when its thread ends.
    pub exited: mpsc::UnboundedReceiver<Result<()>>,
    pub data_dir: Arc<Path>,
    /// As it was at the start.
    pub space: Space,
    pub ballast: Arc<Ballast>,
    pub memory: memory::Watch,
    pub verifier: Verifier,
    pub certificates: Option<Certificates>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// This many shards have not recovered yet.
    Starting(usize),
    /// The shards run, but no client is let in yet.
    Opening,
    Running,
    /// This many shards have not stopped yet.
    Stopping(usize),
}

struct Supervisor {
    control: Control,
    stage: Stage,
    api: Api,
    is_ready: watch::Sender<bool>,
    /// Mail for a shard, from the verifier's thread.
    findings: mpsc::UnboundedSender<(usize, ToShard)>,
    calls: HashMap<AdminTicket, oneshot::Sender<Result<Reply, Refusal>>>,
    last_ticket: u64,
    /// By shard: for how many watches its ping has been out.
    silences: Vec<u32>,
    measured: watch::Sender<Space>,
    space: watch::Receiver<Space>,
    /// What the shards and the log have been told.
    told: Space,
    /// For how many watches a write has waited for space.
    spent_watches: u32,
}

impl Control {
    /// Returns when every shard has stopped, or as soon as one has failed.
    pub fn run(self, opening: Opening) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (calls, called) = mpsc::channel(ADMIN_CALLS);
        let shards = self.post.shards();
        let (measured, space) = watch::channel(self.space);
        let (findings, found) = mpsc::unbounded_channel();
        let is_ready = watch::Sender::new(false);
        let (verifier, origins) = (self.verifier.clone(), self.origins.clone());
        let setup = Setup {
            verifier,
            origins,
            is_ready: is_ready.subscribe(),
            data_dir: self.data_dir.clone(),
        };
        let api = Api::new(calls.clone(), measured.clone(), setup);
        let opening = opening.run(calls, api.clone());
        let mut supervisor = Supervisor {
            control: self,
            stage: Stage::Starting(shards),
            api,
            is_ready,
            findings,
            calls: HashMap::new(),
            last_ticket: 0,
            silences: vec![0; shards],
            measured,
            space,
            told: Space::new(0, 0),
            spent_watches: 0,
        };
        runtime.block_on(supervisor.run(opening, called, found))
    }
}

impl Supervisor {
    async fn run(
        &mut self,
        opening: impl Future<Output = Result<()>>,
        mut called: mpsc::Receiver<AdminCall>,
        mut found: mpsc::UnboundedReceiver<(usize, ToShard)>,
    ) -> Result<()> {
        let (mut opening, mut outcome) = (pin!(opening), Ok(()));
        let mut hangup = signal(SignalKind::hangup())?;
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let doorbell = self
            .control
            .post
            .endpoint
            .doorbell(self.control.post.shards())
            .register_with_tokio()?;
        let mut watch = interval(WATCH_INTERVAL);
        watch.set_missed_tick_behavior(MissedTickBehavior::Delay);

        while self.stage != Stage::Stopping(0) {
            while let Some((from, mail)) = self.control.post.endpoint.recv() {
                let Mail::ToControl(mail) = mail else { unreachable!("it is for a shard") };
                self.take(from, *mail);
            }
            self.control.post.flush();
            let may_sleep = self.control.post.endpoint.prepare_to_sleep();
            tokio::select! {
                () = tokio::task::yield_now(), if !may_sleep => {}
                ready = doorbell.readable() => ready?.clear_ready(),
                result = &mut opening, if self.stage == Stage::Opening => {
                    outcome = result;
                    if outcome.is_ok() { self.open() } else { self.stop() }
                }
                Some((shard, finding)) = found.recv() => self.control.post.tell_shard(shard, finding),
                Some(call) = called.recv(), if self.calls.len() < ADMIN_CALLS => self.forward(call),
                Ok(()) = self.space.changed(), if self.stage == Stage::Running => self.tell_space(),
                _ = watch.tick() => {
                    self.watch();
                    self.watch_writes()?;
                }
                _ = hangup.recv() => self.reload(),
                _ = terminate.recv() => self.stop(),
                _ = interrupt.recv() => self.interrupt()?,
                Some(result) = self.control.exited.recv() => {
                    result?;
                    let Stage::Stopping(left) = &mut self.stage else { unreachable!("a shard stops only when told") };
                    *left -= 1;
                }
            }
            self.control.post.endpoint.awake();
        }
        tracing::info!("stopped; everything is synced");
        outcome
    }

    fn take(&mut self, from: usize, mail: ToControl) {
        match mail {
            ToControl::Running => match self.stage {
                Stage::Starting(1) => self.stage = Stage::Opening,
                Stage::Starting(left) => self.stage = Stage::Starting(left - 1),
                Stage::Opening | Stage::Running | Stage::Stopping(_) => {}
            },
            ToControl::Http(stream, client) => {
                let is_local = self.control.terms[usize::from(client.listener)].is_local;
                let api = self.api.clone();
                tokio::spawn(async move { api.serve(stream, client, is_local).await });
            }
            ToControl::Answer(ticket, result) => {
                if let Some(reply) = self.calls.remove(&ticket) {
                    // The client may have gone.
                    let _ = reply.send(*result);
                }
            }
            ToControl::Verify(connection, inquiry) => {
                let findings = self.findings.clone();
                self.control.verifier.verify(*inquiry, move |finding| {
                    // The broker may have stopped.
                    let _ = findings.send((from, ToShard::Finding(connection, finding)));
                });
            }
            ToControl::Pong => self.silences[from] = 0,
        }
    }

    fn open(&mut self) {
        self.stage = Stage::Running;
        let Control { data_dir, ballast, .. } = &self.control;
        tokio::spawn(space::watch(data_dir.clone(), ballast.clone(), self.measured.clone()));
        self.tell_space();
        let listeners = std::mem::take(&mut self.control.listeners);
        self.control.post.tell_shard(0, ToShard::Listen(listeners));
        self.is_ready.send_replace(true);
        // The broker serves all the same if nobody reads this.
        let _ = writeln!(io::stdout(), "{}", self.control.banner);
    }

    /// A call that is dropped instead is answered as unavailable.
    fn forward(&mut self, AdminCall { namespace, request, reply }: AdminCall) {
        if matches!(self.stage, Stage::Opening | Stage::Running) {
            self.tell_space();
            self.last_ticket += 1;
            let (ticket, shard) =
                (AdminTicket(self.last_ticket), self.last_ticket as usize % self.silences.len());
            self.calls.insert(ticket, reply);
            self.control.post.tell_shard(shard, ToShard::Admin(ticket, namespace, request));
        }
    }

    /// Tells the shards and the log how the disk stands, if that has changed.
    fn tell_space(&mut self) {
        let space = *self.space.borrow_and_update();
        let told = std::mem::replace(&mut self.told, space);
        if space.room_bytes() != told.room_bytes() {
            self.control.post.tell_shards(|| ToShard::Room(space.room_bytes()));
        }
        let [free, reserve, enough] =
            [space.free_bytes, space.reserve_bytes, space.enough_bytes()].map(rounded_bytes);
        if space.full && !told.full {
            tracing::warn!(
                "the disk is full; publishers are paused until {enough} is free, and consumers go \
                 on with the room that the ballast held"
            );
        } else if space.low && !told.low {
            tracing::warn!(
                "disk space is low: {free} is free and the reserve is {reserve}; publishers are \
                 paused until {enough} is free"
            );
        } else if told.low && !space.low {
            tracing::info!("{free} of disk space is free, so publishers go on");
        }
    }

    /// A stop cannot wait for space that may never come.
    fn watch_writes(&mut self) -> Result<()> {
        let is_spent = self.control.ballast.is_spent();
        self.spent_watches = if is_spent { self.spent_watches.saturating_add(1) } else { 0 };
        if self.spent_watches >= SPENT_WATCHES && matches!(self.stage, Stage::Stopping(_)) {
            bail!("the disk is too full for the last writes; whatever was acknowledged is on disk");
        }
        if self.spent_watches == SPENT_WATCHES {
            tracing::error!(
                "the disk is full and the ballast is used up, so writes wait; free some space in \
                 the file system of {:?}, or delete a stream",
                self.control.data_dir
            );
        }
        Ok(())
    }

    fn reload(&mut self) {
        let Some(certificates) = &mut self.control.certificates else {
            return tracing::info!("SIGHUP reloads the TLS certificates, but there are none");
        };
        match certificates.reload() {
            Ok(()) => {
                self.control.post.tell_shards(|| ToShard::Tls(certificates.acceptor()));
                tracing::info!("reloaded the TLS certificates");
            }
            Err(error) => tracing::error!("the old TLS certificates stay in use: {error:#}"),
        }
    }

    fn watch(&mut self) {
        if matches!(self.stage, Stage::Starting(_)) {
            return;
        }
        if cfg!(debug_assertions) {
            // In a task, whose panic tokio would keep to itself.
            let data_dir = self.control.data_dir.clone();
            tokio::spawn(async move { ending::drill(&data_dir) });
        }
        if self.control.certificates.as_ref().is_some_and(Certificates::have_changed) {
            self.reload();
        }
        self.control.memory.look();
        for (shard, silence) in self.silences.iter_mut().enumerate() {
            match *silence {
                0 => self.control.post.tell_shard(shard, ToShard::Ping),
                STALL_WATCHES => tracing::error!(
                    "shard {shard} has not answered for {:?}",
                    WATCH_INTERVAL * STALL_WATCHES
                ),
                _ => {}
            }
            *silence = silence.saturating_add(1);
            self.control.post.endpoint.doorbell(shard).ring();
        }
    }

    fn stop(&mut self) {
        if !matches!(self.stage, Stage::Stopping(_)) {
            tracing::info!("stopping");
            self.stage = Stage::Stopping(self.silences.len());
            self.is_ready.send_replace(false);
            self.control.post.tell_shards(|| ToShard::Stop);
        }
    }

    fn interrupt(&mut self) -> Result<()> {
        if matches!(self.stage, Stage::Stopping(_)) {
            bail!("interrupted while stopping; whatever was acknowledged is on disk");
        }
        self.stop();
        Ok(())
    }
}
