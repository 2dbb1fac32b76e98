//! SASL, clients without it, and requests that are denied.

use trifurca_kafka::ErrorCode;
use trifurca_kafka::client::Requests;
use trifurca_model::{Login, Password, Proof, Refusal, RefusalKind, Reply, ScramHash, Violation};

use crate::engine::{Connection, Engine};
use crate::session::frame;
use crate::vectors::{exchange, exchanges};
use crate::{connect, response};

/// A client of an engine that has these answers for its logins.
struct Client(Engine, Connection);

impl Client {
    fn new(verdicts: impl IntoIterator<Item = Result<Reply, Refusal>>) -> Self {
        let (engine, connection) = connect();
        Self(Engine { verdicts: verdicts.into_iter().collect(), ..engine }, connection)
    }

    fn choosing(mut self, version: u8, mechanism: &str) -> Self {
        assert_eq!(self.ask(&handshake(version, mechanism))[8..10], [0, 0]);
        self
    }

    fn send(&mut self, bytes: &[u8]) -> (Result<(), Violation>, Vec<u8>) {
        (self.1.feed(&mut self.0, bytes), self.1.sync())
    }

    fn ask(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (result, output) = self.send(bytes);
        result.unwrap();
        output
    }

    /// The code and the rest of the response with which `bytes` end the connection.
    fn fail(&mut self, bytes: &[u8]) -> (ErrorCode, String) {
        let (result, output) = self.send(bytes);
        assert!(result.is_err());
        let code = ErrorCode(i16::from_be_bytes([output[8], output[9]]));
        (code, String::from_utf8_lossy(&output[10..]).into())
    }

    fn assert_served(&mut self) {
        let (request, expected) = exchange("Metadata-v8");
        assert_eq!(self.ask(&request), expected);
    }
}

fn handshake(version: u8, mechanism: &str) -> Vec<u8> {
    frame(17, version, &[&[0, mechanism.len() as u8], mechanism.as_bytes()].concat())
}

fn sized(token: &str) -> Vec<u8> {
    [&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat()
}

fn authenticate(token: &str) -> Vec<u8> {
    frame(36, 0, &sized(token))
}

fn admitted(server_final: Option<&str>) -> Result<Reply, Refusal> {
    Ok(Reply::Admitted { user: "al".into(), server_final: server_final.map(Into::into) })
}

fn refusal(kind: RefusalKind) -> Result<Reply, Refusal> {
    Err(Refusal::new(kind, "the engine's words"))
}

fn login(user: &str, proof: Proof) -> Login {
    Login { namespace: None, user: Some(user.into()), proof }
}

#[test]
fn plain_follows_the_versions_and_is_the_only_login() {
    let mut client = Client::new([admitted(None)]);
    client.ask(&exchange("ApiVersions-v3").0);
    let mut client = client.choosing(1, "PLAIN");
    client.ask(&authenticate("ns:al\0ns:al\0hunter2"));
    client.assert_served();
    assert_eq!(client.0.logins, [login("ns:al", Proof::Password(Password(b"hunter2".into())))]);
}

#[test]
fn an_empty_password_is_none() {
    let mut client = Client::new([admitted(None)]).choosing(1, "PLAIN");
    client.ask(&authenticate("\0ns:\0"));
    assert_eq!(client.0.logins, [login("ns:", Proof::None)]);
}

#[test]
fn scram_is_relayed_whole_in_requests_and_as_bare_tokens() {
    for (version, mechanism, hash) in
        [(0, "SCRAM-SHA-256", ScramHash::Sha256), (1, "SCRAM-SHA-512", ScramHash::Sha512)]
    {
        let verdicts = [Ok(Reply::Challenge("r=ab".into())), admitted(Some("v=sig"))];
        let mut client = Client::new(verdicts).choosing(version, mechanism);
        let client_first = "n,,n=ns:a=2Cl=3D2C,r=a";
        for (token, answer) in [(client_first, "r=ab"), ("c=biws,r=ab,p=proof", "v=sig")] {
            match version {
                0 => assert_eq!(client.ask(&sized(token)), sized(answer)),
                _ => assert!(client.ask(&authenticate(token)).ends_with(&sized(answer))),
            }
        }
        client.assert_served();
        let first = Proof::ScramFirst { hash, client_first: client_first.into() };
        let last = Proof::ScramFinal {
            hash,
            client_first: client_first.into(),
            server_first: "r=ab".into(),
            client_final: Password(b"c=biws,r=ab,p=proof".into()),
        };
        assert_eq!(client.0.logins, [first, last].map(|proof| login("ns:a,l=2C", proof)));
    }
}

#[test]
fn a_refused_login_ends_the_connection_with_a_code_that_tells_whether_to_try_again() {
    for (kind, expected) in [
        (RefusalKind::BadLogin, ErrorCode::SASL_AUTHENTICATION_FAILED),
        (RefusalKind::Denied, ErrorCode::SASL_AUTHENTICATION_FAILED),
        (RefusalKind::Busy, ErrorCode::THROTTLING_QUOTA_EXCEEDED),
        (RefusalKind::Limit, ErrorCode::THROTTLING_QUOTA_EXCEEDED),
    ] {
        let mut client = Client::new([refusal(kind)]).choosing(1, "PLAIN");
        let (code, rest) = client.fail(&authenticate("\0al\0pw"));
        assert!(code == expected && rest.contains("the engine's words"), "{code}: {rest}");
    }
    let mut client = Client::new([refusal(RefusalKind::BadLogin)]).choosing(0, "PLAIN");
    let (result, output) = client.send(&sized("\0al\0pw"));
    assert!(result.is_err() && output.is_empty());
}

#[test]
fn an_open_broker_takes_any_plain_login_and_says_why_it_takes_no_scram() {
    let mut client = Client::new([]).choosing(0, "PLAIN");
    assert_eq!(client.ask(&sized("\0any\0thing")), sized(""));
    client.assert_served();
    let (code, rest) =
        Client::new([]).choosing(1, "SCRAM-SHA-256").fail(&authenticate("n,,n=a,r=b"));
    assert!(code == ErrorCode::SASL_AUTHENTICATION_FAILED && rest.contains("no users yet"));
}

#[test]
fn a_bad_token_reaches_neither_the_engine_nor_the_log() {
    for (mechanism, token, words) in [
        ("PLAIN", "al hunter2", "three parts"),
        ("PLAIN", "root\0al\0hunter2", "authorization id"),
        ("SCRAM-SHA-256", "hunter2", "malformed"),
        ("SCRAM-SHA-256", "n,,r=hunter2,n=al", "malformed"),
        ("SCRAM-SHA-256", "n,,n=a=l,r=hunter2", "malformed"),
        ("SCRAM-SHA-256", "n,a=root,n=al,r=hunter2", "authorization id"),
        ("SCRAM-SHA-256", "p=tls-unique,,n=al,r=hunter2", "channel binding"),
    ] {
        let mut client = Client::new([]).choosing(1, mechanism);
        let Violation(line) = client.send(&authenticate(token)).0.unwrap_err();
        assert!(line.contains(words) && !line.contains("hunter2"), "{line}");
        assert_eq!(client.0.logins, []);
    }
}

#[test]
fn sasl_out_of_turn_or_of_another_kind_ends_the_connection() {
    let (code, offered) = Client::new([]).fail(&handshake(1, "GSSAPI"));
    assert!(code == ErrorCode::UNSUPPORTED_SASL_MECHANISM && offered.contains("SCRAM-SHA-512"));

    let illegal = ErrorCode::ILLEGAL_SASL_STATE;
    assert_eq!(Client::new([]).fail(&authenticate("\0al\0pw")).0, illegal);
    assert_eq!(Client::new([]).choosing(1, "PLAIN").fail(&handshake(1, "PLAIN")).0, illegal);
    let mut client = Client::new([]);
    client.assert_served();
    assert_eq!(client.fail(&handshake(1, "PLAIN")).0, illegal);
}

#[test]
fn nothing_is_served_halfway_through_a_login() {
    let mut client =
        Client::new([Ok(Reply::Challenge("r=ab".into()))]).choosing(1, "SCRAM-SHA-256");
    client.ask(&authenticate("n,,n=al,r=a"));
    let (result, output) = client.send(&exchange("Metadata-v8").0);
    assert!(result.unwrap_err().0.contains("before the SASL login") && output.is_empty());
}

#[test]
fn only_a_client_that_is_logged_in_may_send_a_large_request() {
    let prefix = 1_000_000_u32.to_be_bytes();
    assert_eq!(Client::new([]).send(&prefix), (Ok(()), Vec::new()));
    for mut client in
        [Client::new([refusal(RefusalKind::BadLogin)]), Client::new([]).choosing(1, "PLAIN")]
    {
        assert!(client.send(&prefix).0.unwrap_err().0.contains("oversized"));
    }
}

#[test]
fn a_refused_client_without_sasl_gets_authorization_errors_for_its_first_requests() {
    let (mut client, mut request) = (Client::new([refusal(RefusalKind::BadLogin)]), Vec::new());
    Requests::new("").metadata(Some(&["t"]), true, &mut request);
    let output = client.ask(&request);
    let topic = response(&output).metadata().unwrap().topics.remove(0);
    assert_eq!(topic.partitions.err(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    let id = response(&client.ask(&exchange("InitProducerId-v1").0)).init_producer_id();
    assert_eq!(id, Ok(Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)));
    assert_eq!(client.ask(&exchange("FindCoordinator-v2").0)[12..14], [0, 30]);
    assert!(matches!(&client.1.warnings[..], [line] if line.contains("SASL")));
    assert_eq!(client.0.logins, [Login::default()]);

    let (result, output) = client.send(&frame(3, 1, &[0xff; 4]));
    assert!(result.is_err() && output.is_empty(), "all topics are not none");
}

#[test]
fn no_request_of_a_refused_client_reaches_the_engine() {
    let answered = ["ApiVersions", "Metadata", "InitProducerId", "FindCoordinator"];
    for (name, request, _) in exchanges().filter(|(name, ..)| !name.starts_with("Sasl")) {
        // The connection fails the test if the session asks anything before it is logged in.
        let (result, output) = Client::new([refusal(RefusalKind::BadLogin)]).send(&request);
        let is_answered = answered.iter().any(|api| name.starts_with(api));
        assert_eq!((result.is_ok(), !output.is_empty()), (is_answered, is_answered), "{name}");
    }
}

#[test]
fn a_request_that_is_denied_as_a_whole_has_the_code_in_its_items() {
    for (name, at, code) in [
        ("Fetch-v4", 27, 29),
        ("ListOffsets-v1", 23, 29),
        ("DeleteRecords-v0", 35, 29),
        ("CreateTopics-v0", 15, 29),
        ("DeleteTopics-v0", 15, 29),
        ("CreatePartitions-v0", 19, 29),
        ("DescribeConfigs-v0", 16, 29),
        ("AlterConfigs-v0", 16, 29),
        ("JoinGroup-v0", 8, 30),
        ("SyncGroup-v0", 8, 30),
        ("Heartbeat-v0", 8, 30),
        ("LeaveGroup-v0", 8, 30),
        ("OffsetCommit-v2", 23, 30),
        ("OffsetFetch-v1", 33, 30),
        ("OffsetDelete-v0", 8, 30),
        ("DescribeGroups-v0", 12, 30),
        ("DeleteGroups-v0", 19, 30),
    ] {
        let mut client = Client::new([admitted(None)]);
        client.0.denies_all = true;
        assert_eq!(client.ask(&exchange(name).0)[at..at + 2], [0, code], "{name}");
    }
}

#[test]
fn a_client_is_sent_back_to_the_server_name_that_it_asked_for() {
    let (engine, connection) = connect();
    let session = connection.session.with_server_name(Some("shop.example"));
    let mut client = Client(engine, Connection { session, ..connection });
    let output = client.ask(&exchange("Metadata-v8").0);
    assert_eq!(response(&output).metadata().unwrap().brokers[0].host, "shop.example");
}
