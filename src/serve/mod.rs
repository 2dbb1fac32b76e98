//! `trifurca serve`: checks the host, then joins the engine to the runtime, a thread per shard.

mod control;
mod data_dir;
mod disk;
mod door;
mod ending;
mod kafka;
mod links;
mod listeners;
mod logging;
mod mail;
mod mqtt;
mod opening;
mod options;
mod shard;
mod tls;

use std::io;
use std::mem::ManuallyDrop;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc;
use tracing::level_filters::LevelFilter;
use trifurca_engine::{Blueprint, Config, RING_BATCHES};
use trifurca_logins::Verifier;
use trifurca_runtime::{Descriptors, host, mesh, pin_current_thread, spawn};

use self::control::Control;
use self::data_dir::DataDir;
pub use self::data_dir::SALT_KEY_FILE;
use self::disk::{Files, Starting};
use self::ending::Backstop;
use self::listeners::Listeners;
pub use self::listeners::{Wanted, parse_address};
use self::logging::LogFormat;
use self::mail::Post;
use self::opening::Opening;
pub use self::options::Options;
use self::tls::Certificates;
use crate::ballast::Ballast;
use crate::config::Settings;
use crate::memory::Budget;
use crate::space::Space;

/// A killed broker's port and lock are released a moment after it has gone.
const RELEASE_TIME: Duration = Duration::from_secs(1);

/// Runs the broker until it is told to stop.
pub fn run(settings: Settings) -> Result<ExitCode> {
    let Options { log_level, log_format, .. } = settings.options;
    let _flush_log_on_drop = logging::start(log_level, log_format);
    let backstop = Backstop::start(log_format)?;
    match serve(settings).inspect_err(|_| backstop.expect_failure()) {
        Err(error) if log_format == LogFormat::Json && log_level != LevelFilter::OFF => {
            tracing::error!("{error:#}");
            Ok(ExitCode::FAILURE)
        }
        result => result.map(|()| ExitCode::SUCCESS),
    }
}

/// Finds what is wrong with `settings`, as far as that shows without opening the data directory.
pub fn check(settings: Settings) -> Result<()> {
    let _flush_log_on_drop = logging::start(LevelFilter::WARN, LogFormat::Text);
    let (options, opening) = Opening::new(settings);
    Budget::new(options.memory, options.placement()?.shards)?;
    certificates(&options, &opening.listeners)?;
    if let Err(error) = opening.check_as_new() {
        tracing::warn!("with a new data directory the broker would not start: {error}");
    }
    Ok(())
}

fn serve(settings: Settings) -> Result<()> {
    let (options, opening) = Opening::new(settings);
    let placement = options.placement()?;
    let shards = placement.shards;
    let budget = Budget::new(options.memory, shards)?;
    let certificates = certificates(&options, &opening.listeners)?;
    if DataDir::is_new(&options.data_dir) {
        opening.check_as_new()?;
    }
    let descriptors = Descriptors::claim(shards.into())?;
    host::prepare(shards.into())?;
    // Every other thread inherits this, the kernel's I/O workers too.
    pin_current_thread(&placement.cpus)?;

    let listen = |&(address, _): &_| patiently(io::ErrorKind::AddrInUse, || host::listen(address));
    // Clients wait in the kernel's backlog until the opening is done.
    let listeners: Vec<TcpListener> =
        opening.listeners.iter().map(listen).collect::<Result<_, _>>()?;
    let addresses: Vec<SocketAddr> =
        listeners.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
    // After one shard's failure the others write on, so the lock goes only with the process.
    let data_dir = ManuallyDrop::new(DataDir::claim(&options.data_dir, shards)?);
    let ballast = data_dir.ballast();
    let in_data_dir = || format!("in the data directory {:?}", options.data_dir);
    let space = Space::of(&data_dir.path(), options.disk_reserve)
        .context("cannot measure the free space")
        .with_context(in_data_dir)?;

    let salt_key =
        data_dir.salt_key().context("cannot use logins.key").with_context(in_data_dir)?;
    let verifier = Verifier::with_salt_key(&salt_key)?;

    let kafka = Arc::new(options.kafka.cluster());
    let mqtt = Arc::new(options.mqtt.config(&options.allow_origin));
    let terms: Arc<[_]> = opening.listeners.terms().collect();
    let (seed, sizes) = (fastrand::u64(..), budget.sizes());
    let config = Config { shards, seed, sizes, kafka, mqtt, listeners: terms.clone() };
    let blueprints = open(data_dir.path(), ballast.clone(), config).with_context(in_data_dir)?;

    let mut posts = mesh(usize::from(shards) + 1, RING_BATCHES)?.into_iter().map(Post::new);
    let (exits, exited) = mpsc::unbounded_channel();
    let started_at = Instant::now();
    for (index, (blueprint, post)) in blueprints.into_iter().zip(&mut posts).enumerate() {
        let setup = shard::Setup {
            blueprint,
            post,
            root: data_dir.path(),
            ballast: ballast.clone(),
            tls: certificates.as_ref().map(Certificates::acceptor),
            spin: placement.spin,
            descriptors,
            started_at,
        };
        let (exits, context) = (exits.clone(), in_data_dir());
        let cpu = placement.cpus[index % placement.cpus.len()];
        spawn(&format!("shard-{index}"), Some(cpu), move |executor| {
            // Nobody listens any more if another shard has failed first.
            let _ = exits.send(shard::run(&executor, setup).context(context));
        })?;
    }

    let listed: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
    let plural = if shards == 1 { "" } else { "s" };
    let banner = format!(
        "listening on {} with {shards} shard{plural}, data in {:?}",
        listed.join(", "),
        options.data_dir
    );
    let post = posts.next().expect("the mesh has a node for the control thread");
    let (data_dir, origins) = (data_dir.path(), options.allow_origin);
    Control {
        post,
        listeners,
        terms,
        origins,
        banner,
        exited,
        data_dir,
        space,
        ballast,
        memory: budget.watch(),
        verifier,
        certificates,
    }
    .run(opening)
}

fn certificates(options: &Options, listeners: &Listeners) -> Result<Option<Certificates>> {
    let certificates = Certificates::load(&options.tls)?;
    if certificates.is_none() {
        listeners.check_without_tls()?;
    }
    Ok(certificates)
}

/// Opens the catalog, on a thread of its own because direct I/O needs an executor.
fn open(root: Arc<Path>, ballast: Arc<Ballast>, config: Config) -> Result<Vec<Blueprint>> {
    let thread = spawn("open", None, move |executor| {
        let files = Files::new(root);
        let mut disk = Starting(files.blocking(&executor), &ballast);
        let blueprints = trifurca_engine::open(&mut disk, config)?;
        executor.block_on(files.close())?;
        anyhow::Ok(blueprints)
    })?;
    thread.join().map_err(|_| anyhow!("opening the catalog has panicked"))?
}

/// Tries again for a moment while `attempt` finds something `busy`.
pub fn patiently<T>(
    busy: io::ErrorKind,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let deadline = Instant::now() + RELEASE_TIME;
    loop {
        match attempt() {
            Err(error) if error.kind() == busy && Instant::now() < deadline => {
                std::thread::sleep(RELEASE_TIME / 50)
            }
            result => return result,
        }
    }
}
