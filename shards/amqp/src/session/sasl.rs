//! The mechanisms of logging in, and what their responses claim.

use trifurca_model::{Login, Password, Proof, Refusal, RefusalKind};

use crate::codec::{Table, Value};
use crate::fault::{Code, Fault, Quoted};

/// What `connection.start` offers. py-amqp takes EXTERNAL whenever it can, whatever password it
/// was given, so that is only for a client that has shown a certificate, as in RabbitMQ.
pub(super) fn mechanisms(has_certificate: bool) -> &'static str {
    if has_certificate { "PLAIN AMQPLAIN ANONYMOUS EXTERNAL" } else { "PLAIN AMQPLAIN ANONYMOUS" }
}

/// The login that `connection.start-ok` stands for. It lacks its namespace until the vhost is known.
pub(super) fn login(mechanism: &[u8], response: &[u8]) -> Result<Login, Fault> {
    let credentials = match mechanism {
        b"PLAIN" => match *response.splitn(3, |&byte| byte == 0).collect::<Vec<_>>() {
            [_authorization, user, password] => Some((user, password)),
            _ => None,
        },
        b"AMQPLAIN" => Table::parse(response).ok().and_then(|table| {
            let text = |name| table.get(name).and_then(Value::as_string);
            text("LOGIN").zip(text("PASSWORD"))
        }),
        // Clients put all sorts of things in these two responses, and RabbitMQ reads neither.
        b"EXTERNAL" => return Ok(Login { proof: Proof::Certificate, ..Login::default() }),
        b"ANONYMOUS" => return Ok(Login::default()),
        _ => {
            let reason = format!(
                "mechanism {} is not supported: use PLAIN, AMQPLAIN, EXTERNAL or ANONYMOUS",
                Quoted(mechanism)
            );
            return Err(Code::CommandInvalid.because(reason));
        }
    };
    let login = credentials.and_then(|(user, password)| {
        let user = Some(str::from_utf8(user).ok()?.to_owned());
        Some(Login { namespace: None, user, proof: Proof::Password(Password(password.into())) })
    });
    login.ok_or_else(|| {
        Code::AccessRefused.because(format!("the {} response is malformed", Quoted(mechanism)))
    })
}

/// A refused login in RabbitMQ's codes. One that was not even checked is no 403.
pub(super) fn refused(refusal: Refusal) -> Fault {
    match refusal.kind {
        RefusalKind::UnknownNamespace | RefusalKind::Limit => Code::NotAllowed,
        RefusalKind::Busy => Code::ResourceError,
        _ => Code::AccessRefused,
    }
    .because(refusal.reason)
}
