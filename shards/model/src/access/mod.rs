//! Who may do what: namespaces, users, their rules, and logins.

mod login;
mod namespace;
mod pattern;
mod user;

pub use self::login::{
    Account, Claim, Finding, Identity, Inquiry, Login, Password, Proof, ScramHash, Secret,
};
pub use self::namespace::{Namespace, Quotas};
pub use self::pattern::{NamePattern, Part, Resource, TopicPattern};
pub use self::user::{ANONYMOUS_USER, Role, Rules, User};
