//! The control thread: serves HTTP, watches the shards and the disk, and stops them on a signal.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{MissedTickBehavior, interval};
use trifurca_engine::AdminTicket;
use trifurca_model::{Refusal, Reply};

use super::mail::{Mail, Post, ToControl, ToShard};
use super::options::is_loopback;
use crate::api::{Access, AdminCall, Api};
use crate::space::{self, Space};
use crate::units::rounded_bytes;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// A shard that leaves a ping unanswered for this many watches is reported.
const STALL_WATCHES: u32 = 10;

/// How many admin requests may be with the shards at once.
const ADMIN_CALLS: usize = 256;

pub struct Control {
    pub post: Post,
    pub listeners: Vec<TcpListener>,
    pub addresses: Vec<SocketAddr>,
    /// Printed once clients are served.
    pub banner: String,
    /// Each shard's result, when its thread ends.
    pub exited: mpsc::UnboundedReceiver<Result<()>>,
    pub data_dir: Arc<Path>,
    /// As it was at the start.
    pub space: Space,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// This many shards have not recovered yet.
    Starting(usize),
    Running,
    /// This many shards have not stopped yet.
    Stopping(usize),
}

struct Supervisor {
    control: Control,
    stage: Stage,
    api: Api,
    calls: HashMap<AdminTicket, oneshot::Sender<Result<Reply, Refusal>>>,
    last_ticket: u64,
    /// By shard: for how many watches its ping has been out.
    silences: Vec<u32>,
    space: watch::Receiver<Space>,
    /// What the shards have been told.
    is_disk_low: bool,
}

impl Control {
    /// Returns when every shard has stopped, or as soon as one has failed.
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (calls, called) = mpsc::channel(ADMIN_CALLS);
        let shards = self.post.shards();
        let (measured, space) = watch::channel(self.space);
        runtime.spawn(space::watch(self.data_dir.clone(), measured.clone()));
        let mut supervisor = Supervisor {
            control: self,
            stage: Stage::Starting(shards),
            api: Api::new(calls, measured),
            calls: HashMap::new(),
            last_ticket: 0,
            silences: vec![0; shards],
            space,
            is_disk_low: false,
        };
        runtime.block_on(supervisor.run(called))
    }
}

impl Supervisor {
    async fn run(&mut self, mut called: mpsc::Receiver<AdminCall>) -> Result<()> {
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
                Some(call) = called.recv(), if self.calls.len() < ADMIN_CALLS => self.forward(call),
                Ok(()) = self.space.changed(), if self.stage == Stage::Running => self.tell_space(),
                _ = watch.tick() => self.watch(),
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
        Ok(())
    }

    fn take(&mut self, from: usize, mail: ToControl) {
        match mail {
            ToControl::Running => match self.stage {
                Stage::Starting(1) => {
                    self.stage = Stage::Running;
                    self.tell_space();
                    self.control.post.tell_shard(
                        0,
                        ToShard::Listen(std::mem::take(&mut self.control.listeners)),
                    );
                    // The broker serves all the same if nobody reads this.
                    let _ = writeln!(io::stdout(), "{}", self.control.banner);
                }
                Stage::Starting(left) => self.stage = Stage::Starting(left - 1),
                Stage::Running | Stage::Stopping(_) => {}
            },
            ToControl::Http(stream, read) => {
                // A wildcard listener is reachable from anywhere, whichever address was dialled.
                let is_local = stream.local_addr().is_ok_and(|local| {
                    is_loopback(&local) && self.control.addresses.contains(&local)
                });
                let (api, access) =
                    (self.api.clone(), if is_local { Access::Loopback } else { Access::Anonymous });
                tokio::spawn(async move { api.serve(stream, read, access).await });
            }
            ToControl::Answer(ticket, result) => {
                if let Some(reply) = self.calls.remove(&ticket) {
                    // The client may have gone.
                    let _ = reply.send(*result);
                }
            }
            ToControl::Pong => self.silences[from] = 0,
        }
    }

    /// A call that is dropped instead is answered as unavailable.
    fn forward(&mut self, AdminCall { namespace, request, reply }: AdminCall) {
        if self.stage == Stage::Running {
            self.tell_space();
            self.last_ticket += 1;
            let (ticket, shard) =
                (AdminTicket(self.last_ticket), self.last_ticket as usize % self.silences.len());
            self.calls.insert(ticket, reply);
            self.control.post.tell_shard(shard, ToShard::Admin(ticket, namespace, request));
        }
    }

    /// Tells the shards and the log if the disk has turned low, or has recovered.
    fn tell_space(&mut self) {
        let space = *self.space.borrow_and_update();
        if std::mem::replace(&mut self.is_disk_low, space.low) == space.low {
            return;
        }
        let [free, reserve, enough] =
            [space.free_bytes, space.reserve_bytes, space.enough_bytes()].map(rounded_bytes);
        if space.low {
            tracing::warn!(
                "disk space is low: {free} is free and the reserve is {reserve}; publishers are \
                 paused until {enough} is free"
            );
        } else {
            tracing::info!("{free} of disk space is free, so publishers go on");
        }
        (0..self.silences.len())
            .for_each(|shard| self.control.post.tell_shard(shard, ToShard::DiskLow(space.low)));
    }

    fn watch(&mut self) {
        if matches!(self.stage, Stage::Starting(_)) {
            return;
        }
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
            (0..self.silences.len())
                .for_each(|shard| self.control.post.tell_shard(shard, ToShard::Stop));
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
