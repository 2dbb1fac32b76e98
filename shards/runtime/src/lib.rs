//! Trifurca's executor, socket ring, mesh and direct I/O. It knows nothing of messaging.
//!
//! A thread runs one loop. Each turn takes what has arrived, acts on it, hands the output over in
//! batches, and lets the [`Pacer`] decide whether to go round again, spin or sleep.
//!
//! ```no_run
//! use trifurca_runtime::{DEFAULT_SPIN, Event, Pacer, Sockets, host};
//!
//! async fn echo() -> std::io::Result<()> {
//!     let mut sockets = Sockets::new()?;
//!     let mut pacer = Pacer::new(DEFAULT_SPIN)?;
//!     sockets.listen(host::listen(([127, 0, 0, 1], 7000).into())?);
//!     let (mut accepted, mut replies) = (Vec::new(), Vec::new());
//!     loop {
//!         let events = sockets.poll(|event| match event {
//!             Event::Accepted(_, stream) => accepted.push(stream),
//!             Event::Received(id, bytes) => replies.push((id, bytes.to_vec())),
//!             _ => {}
//!         });
//!         for stream in accepted.drain(..) {
//!             sockets.adopt(stream);
//!         }
//!         for (id, bytes) in replies.drain(..) {
//!             sockets.send(id, bytes);
//!         }
//!         sockets.submit();
//!         pacer.end_turn(events > 0, None, &mut sockets, None).await;
//!     }
//! }
//!
//! let thread = trifurca_runtime::spawn("echo", Some(0), |executor| executor.block_on(echo()))?;
//! # Ok::<(), std::io::Error>(())
//! ```

#![allow(unsafe_code)]

mod commit_ring;
mod courtesy;
mod cpus;
mod descriptors;
mod disk;
mod doorbell;
pub mod host;
mod mesh;
mod pacer;
mod sockets;
mod sys;
mod tasks;
mod thread;

pub use cpus::{allowed_cpus, parse_cpus, pin_current_thread};
pub use descriptors::Descriptors;
pub use disk::{BLOCK_BYTES, Disk};
pub use doorbell::Doorbell;
pub use mesh::{Endpoint, Inbox, mesh};
pub use pacer::{DEFAULT_SPIN, Pacer};
pub use sockets::{Event, LINGER, SocketId, Sockets};
pub use tasks::{Tasks, sleep};
pub use thread::{Executor, Thread, spawn};
