//! The HTTP request that opens a WebSocket, and the answer to it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use httparse::{EMPTY_HEADER, Request, Status};

use crate::Origins;

/// A longer head is left to the HTTP server.
const HEAD_BYTES: usize = 16 * 1024;
const HEADERS: usize = 100;

/// What the client's key is hashed with.
const GUID: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/// What the start of an HTTP connection calls for.
#[derive(Debug, PartialEq, Eq)]
pub enum Handshake {
    /// It takes more bytes to tell.
    Unsure,
    /// It asks for something else than a WebSocket.
    Other,
    /// Send the response. Frames follow the first `consumed` bytes.
    Accepted { consumed: usize, response: Vec<u8> },
    /// Send the response, and close.
    Refused { reason: String, response: Vec<u8> },
}

/// Answers the request that `input` starts with. A client that names subprotocols must name one
/// of `protocols`. The connection `is_rebindable` if it is trusted for being local, and no
/// certificate has vouched for the name that it has dialled.
pub fn answer(
    input: &[u8],
    origins: &Origins,
    is_rebindable: bool,
    protocols: &[&str],
) -> Handshake {
    let mut headers = [EMPTY_HEADER; HEADERS];
    let mut request = Request::new(&mut headers);
    let consumed = match request.parse(&input[..input.len().min(HEAD_BYTES)]) {
        _ if !input.starts_with(b"GET ") => return Handshake::Other,
        Ok(Status::Complete(consumed)) => consumed,
        Ok(Status::Partial) if input.len() < HEAD_BYTES => return Handshake::Unsure,
        Ok(Status::Partial) | Err(_) => return Handshake::Other,
    };
    if !has_token(&request, "upgrade", "websocket") {
        return Handshake::Other;
    }
    match agree(&request, origins, is_rebindable, protocols) {
        Ok(headers) => {
            let response = format!(
                "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
                 {headers}\r\n"
            );
            Handshake::Accepted { consumed, response: response.into() }
        }
        Err((status, reason)) => {
            let response = format!(
                "HTTP/1.1 {status}\r\nSec-WebSocket-Version: 13\r\nConnection: close\r\n\
                 Content-Type: text/plain\r\nX-Content-Type-Options: nosniff\r\n\
                 Content-Length: {}\r\n\r\n{reason}\n",
                reason.len() + 1
            );
            Handshake::Refused { reason, response: response.into() }
        }
    }
}

/// The headers that accept a request, or the status and the reason that refuse it.
fn agree(
    request: &Request<'_, '_>,
    origins: &Origins,
    is_rebindable: bool,
    protocols: &[&str],
) -> Result<String, (&'static str, String)> {
    let bad = |reason: &str| ("400 Bad Request", reason.to_owned());
    let has_host = values(request, "host").count() == 1;
    if request.version != Some(1) || !has_host || !has_token(request, "connection", "upgrade") {
        return Err(bad("a WebSocket needs HTTP/1.1, one Host and Connection: Upgrade"));
    }
    if !has_token(request, "sec-websocket-version", "13") {
        return Err(("426 Upgrade Required", "only WebSocket version 13 is supported".into()));
    }
    let host = values(request, "host").next().unwrap_or_default();
    if let Some(origin) =
        values(request, "origin").find(|it| !origins.admits(it, host, is_rebindable))
    {
        let origin = origin[..origin.len().min(200)].escape_ascii();
        let reason = format!("pages from \"{origin}\" may not connect; see --websocket-origin");
        return Err(("403 Forbidden", reason));
    }
    let key = values(request, "sec-websocket-key")
        .find(|key| STANDARD.decode(key).is_ok_and(|nonce| nonce.len() == 16))
        .ok_or_else(|| bad("Sec-WebSocket-Key is not 16 bytes in Base64"))?;
    let digest = sha1_smol::Sha1::from([key, GUID].concat()).digest().bytes();
    let accept = format!("Sec-WebSocket-Accept: {}\r\n", STANDARD.encode(digest));

    let mut offered = tokens(request, "sec-websocket-protocol").peekable();
    if offered.peek().is_none() {
        return Ok(accept);
    }
    let protocol = offered
        .find_map(|name| protocols.iter().find(|it| it.as_bytes() == name))
        .ok_or_else(|| bad(&format!("the subprotocol must be {}", protocols.join(" or "))))?;
    Ok(format!("{accept}Sec-WebSocket-Protocol: {protocol}\r\n"))
}

fn values<'a>(request: &'a Request<'_, '_>, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    request.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
}

/// The items of a header that is a list.
fn tokens<'a>(request: &'a Request<'_, '_>, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let items = values(request, name).flat_map(|value| value.split(|&byte| byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

fn has_token(request: &Request<'_, '_>, name: &str, token: &str) -> bool {
    tokens(request, name).any(|it| it.eq_ignore_ascii_case(token.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the key of the example in RFC 6455.
    const REQUEST: &str = "GET /mqtt HTTP/1.1\r\nHost: x\r\nupgrade: WebSocket\r\n\
        Connection: keep-alive, Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
        Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: chat, mqtt\r\n\r\n";

    fn answer_to(request: &str) -> Handshake {
        answer(request.as_bytes(), &Origins::default(), true, &["mqtt"])
    }

    #[test]
    fn a_request_is_accepted_once_it_is_whole() {
        assert!((4..REQUEST.len()).all(|len| answer_to(&REQUEST[..len]) == Handshake::Unsure));
        let Handshake::Accepted { consumed, response } = answer_to(&format!("{REQUEST}more"))
        else {
            panic!("it was not accepted")
        };
        assert_eq!(consumed, REQUEST.len());
        let tail = "Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n";
        assert!(response.ends_with(tail.as_bytes()));
    }

    #[test]
    fn each_fault_has_its_status() {
        for (good, bad, status) in [
            ("Version: 13", "Version: 8", "426"),
            ("Host: x", "Host: x\r\nOrigin: https://elsewhere.example", "403"),
            ("Host: x", "Guest: x", "400"),
            ("ZQ==", "", "400"),
            ("chat, mqtt", "chat", "400"),
            ("keep-alive, Upgrade", "close", "400"),
        ] {
            let Handshake::Refused { response, .. } = answer_to(&REQUEST.replace(good, bad)) else {
                panic!("{bad:?} was not refused")
            };
            assert_eq!(&response[9..12], status.as_bytes());
        }
        assert_eq!(answer_to(&REQUEST.replace("WebSocket\r", "h2c\r")), Handshake::Other);
    }
}
