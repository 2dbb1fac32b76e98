//! The AMQP clients that the stories share.

mod channel;
mod sender;
mod worker;

pub use self::channel::{Channel, Delivery, Heard, Letter};
pub use self::sender::Sender;
pub use self::worker::{Arrival, Worker};
