//! The API over real sockets, against a small engine that keeps definitions in a map.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, watch};
use trifurca_engine::HttpClient;
use trifurca_logins::Verifier;
use trifurca_model::{
    AdminReply, AdminRequest, Definition, Description, Identity, Kind, Refusal, RefusalKind, Reply,
    Request, Settings, Stats,
};

use super::server::CONNECTIONS;
use super::{AdminCall, Api, BODY_BYTES, READ_TIME, Setup};
use crate::space::Space;

const QUEUES: &str = "/api/v1/namespaces/default/queues";
const STREAMS: &str = "/api/v1/namespaces/default/streams";
const LOCAL: &str = "Host: localhost\r\nContent-Type: application/json";

#[derive(Default)]
struct Catalog(BTreeMap<(Kind, String), Definition>);

impl Catalog {
    fn answer(&mut self, namespace: &str, request: Request) -> Result<Reply, Refusal> {
        if namespace != "default" {
            return Err(Refusal::new(RefusalKind::UnknownNamespace, "no such namespace"));
        }
        let missing = Refusal::new(RefusalKind::NotFound, "not there");
        Ok(match request {
            Request::Status => Reply::Status(vec![Default::default(); 2]),
            Request::Create(new, _) => {
                let key = (new.settings.kind(), new.name.clone());
                if self.0.contains_key(&key) {
                    return Err(Refusal::new(RefusalKind::AlreadyExists, "taken"));
                }
                Reply::Destination(describe(self.0.entry(key).or_insert(new)))
            }
            Request::Show(kind, name) => {
                Reply::Destination(describe(self.0.get(&(kind, name)).ok_or(missing)?))
            }
            Request::Admin(request) => Reply::Admin(self.administer(*request).into()),
            Request::Rebind { kind, name, add, remove } => {
                let filters = &mut self.0.get_mut(&(kind, name)).ok_or(missing)?.filters;
                filters.retain(|filter| !remove.contains(filter));
                filters.extend(add);
                Reply::Done
            }
            Request::Delete { kind, name, .. } => {
                self.0.remove(&(kind, name)).map(|_| Reply::Removed(3)).ok_or(missing)?
            }
            other => panic!("the API does not ask {other:?}"),
        })
    }

    fn administer(&self, request: AdminRequest) -> AdminReply {
        match request {
            AdminRequest::Identify(_) => {
                AdminReply::Identity(Identity { is_open: true, ..Identity::default() })
            }
            AdminRequest::Destinations(kind, page) => {
                let all = self.0.values().filter(|it| it.settings.kind() == kind).map(describe);
                AdminReply::Destinations(page.of(all, |it| &it.definition.name))
            }
            other => panic!("the API does not ask {other:?}"),
        }
    }
}

fn describe(definition: &Definition) -> Description {
    let stats = match &definition.settings {
        Settings::Queue(_) => Stats::Queue(Default::default()),
        Settings::Subscription => Stats::Subscription(Default::default()),
        Settings::Stream(it) => Stats::Stream(vec![Default::default(); it.partitions as usize]),
        Settings::Exchange(_) => Stats::Exchange(Default::default()),
        Settings::ReplayLog(_) => Stats::ReplayLog(Default::default()),
    };
    Description { definition: definition.clone(), stats }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listener {
    Local,
    Remote,
}

/// An API on a free port, for the rest of the process's life.
struct Server {
    address: SocketAddr,
    is_ready: watch::Sender<bool>,
}

impl Server {
    fn start(kind: Listener) -> Self {
        let mut catalog = Catalog::default();
        Self::with_engine(kind, move |AdminCall { namespace, request, reply }| {
            reply.send(catalog.answer(&namespace, request)).unwrap();
        })
    }

    fn with_engine(kind: Listener, mut engine: impl FnMut(AdminCall) + Send + 'static) -> Self {
        let (calls, mut inbox) = mpsc::channel(1);
        thread::spawn(move || std::iter::from_fn(|| inbox.blocking_recv()).for_each(&mut engine));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (local, (is_ready, readiness)) = (listener.local_addr().unwrap(), watch::channel(true));
        let verifier = Verifier::start().unwrap();
        let setup = Setup {
            verifier,
            origins: Vec::new(),
            is_ready: readiness,
            data_dir: std::env::temp_dir().into(),
        };
        let api = Api::new(calls, watch::Sender::new(Space::new(1, 0)), setup);
        let accept = async move {
            while let Ok((mut stream, peer)) = listener.accept().await {
                let read = vec![stream.read_u8().await.unwrap()];
                let client = HttpClient { listener: 0, peer, local, read, tunnel: None };
                let (api, stream) = (api.clone(), stream.into_std().unwrap());
                tokio::spawn(
                    async move { api.serve(stream, client, kind == Listener::Local).await },
                );
            }
        };
        thread::spawn(move || runtime.block_on(accept));
        Self { address: local, is_ready }
    }

    fn raw(&self, line: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(self.address).unwrap();
        let length = body.len();
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
        );
        stream.write_all((request + body).as_bytes()).unwrap();
        read_response(stream)
    }

    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.raw(&format!("{method} {path}"), LOCAL, &body)
    }
}

fn read_response(mut stream: TcpStream) -> (u16, Value) {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[track_caller]
fn assert_fails((status, body): (u16, Value), expected: u16, code: &str, mention: &str) {
    assert_eq!((status, &body["error"]["code"]), (expected, &json!(code)), "{body}");
    assert!(body["error"]["message"].as_str().unwrap().contains(mention), "{body}");
}

#[test]
fn a_queue_is_created_listed_rebound_and_deleted() {
    let server = Server::start(Listener::Local);
    let (new, path) = (json!({"name": "work", "filters": ["orders.#"]}), format!("{QUEUES}/work"));
    let (status, queue) = server.call("POST", QUEUES, new.clone());
    let fields = ["kind", "name", "filters", "durable", "max_length", "ready"].map(|it| &queue[it]);
    assert_eq!(
        (status, json!(fields)),
        (201, json!(["queue", "work", ["orders/#"], true, null, 0]))
    );
    assert_fails(server.call("POST", QUEUES, new), 409, "already_exists", "taken");
    assert_eq!(
        server.call("GET", QUEUES, Value::Null),
        (200, json!({"items": [queue], "next": null}))
    );
    let change = json!({"bind": ["a.*", "v1\\.0"], "unbind": ["orders/#"]});
    assert_eq!(server.call("PATCH", &path, change).1["filters"], json!(["a/+", "v1\\.0"]));
    assert_eq!(server.call("DELETE", &path, Value::Null), (200, json!({"discarded": 3})));
    assert_fails(server.call("GET", &path, Value::Null), 404, "not_found", "not there");
}

#[test]
fn a_stream_has_only_the_filters_given_and_the_defaults_of_its_name() {
    let server = Server::start(Listener::Local);
    for (name, onward) in [("events", true), ("_private", false)] {
        let (_, stream) = server.call("POST", STREAMS, json!({"name": name, "partitions": 4}));
        assert_eq!(stream["publish_onward"], onward);
        assert_eq!((&stream["filters"], &stream["partitions"]), (&json!([]), &json!(4)));
    }
}

#[test]
fn a_bad_body_is_refused_with_its_fault_named() {
    let server = Server::start(Listener::Local);
    for (body, mention) in [
        (json!({"name": "q", "partitions": 2}), "partitions"),
        (json!({"name": "q", "durable": "yes"}), "durable"),
        (json!({"name": "q", "filters": ["a#"]}), "a#"),
        (json!({"name": ""}), "name"),
        (json!({}), "name"),
    ] {
        assert_fails(server.call("POST", QUEUES, body), 422, "invalid", mention);
    }
    let post = |headers, body| server.raw(&format!("POST {QUEUES}"), headers, body);
    assert_fails(post(LOCAL, "{"), 400, "malformed", "JSON");
    assert_fails(
        post("Host: localhost\r\nContent-Type: text/plain", "{}"),
        415,
        "not_json",
        "json",
    );
    assert_fails(post(LOCAL, &" ".repeat(2 * BODY_BYTES)), 413, "too_large", "bytes");
}

#[test]
fn a_bad_url_or_method_gets_a_json_error() {
    let server = Server::start(Listener::Local);
    let call = |method, path: &str| server.call(method, path, Value::Null);
    assert_fails(call("GET", "/no/thing"), 404, "no_route", "/no/thing");
    assert_fails(call("PUT", QUEUES), 405, "method_not_allowed", "PUT");
    assert_fails(call("GET", &format!("{QUEUES}/%FF")), 400, "malformed", "UTF-8");
    assert_fails(call("DELETE", &format!("{QUEUES}/q?if_empty")), 400, "malformed", "if_empty");
    assert_fails(call("GET", "/api/v1/namespaces/x/queues"), 404, "unknown_namespace", "no such");
}

#[test]
fn loopback_serves_only_local_hosts_and_its_own_origin() {
    let server = Server::start(Listener::Local);
    for (headers, status) in [
        ("Host: 127.0.0.1:4110", 200),
        ("Host: [::1]:4110", 200),
        ("Host: LocalHost:1\r\nOrigin: http://localhost:1", 200),
        ("Host: localhost.example", 403),
        ("Host: 127.0.0.1.example", 403),
        ("Host: example@localhost", 403),
        ("Host: localhost:1\r\nOrigin: http://localhost:2", 403),
        ("Host: localhost\r\nOrigin: null", 403),
        ("Accept: */*", 400),
    ] {
        assert_eq!(server.raw("GET /api/v1/disk", headers, "").0, status, "{headers}");
    }
}

#[test]
fn a_listener_that_others_reach_serves_only_the_probes_without_a_login() {
    let server = Server::start(Listener::Remote);
    assert_eq!(server.raw("GET /healthz", "Host: a.example", ""), (200, json!({"status": "ok"})));
    for path in ["/api/v1/status", "/metrics", QUEUES] {
        assert_fails(server.call("GET", path, Value::Null), 401, "unauthorized", "login");
    }
}

#[test]
fn a_broker_that_is_stopping_is_healthy_but_not_ready() {
    let server = Server::start(Listener::Remote);
    let probe = || ["/healthz", "/readyz"].map(|path| server.call("GET", path, Value::Null).0);
    assert_eq!(probe(), [200, 200]);
    server.is_ready.send_replace(false);
    assert_eq!(probe(), [200, 503]);
}

#[test]
fn the_health_check_fails_when_the_engine_drops_the_call() {
    let server = Server::with_engine(Listener::Local, drop);
    assert_fails(server.call("GET", "/healthz", Value::Null), 503, "unavailable", "shutting down");
}

#[test]
fn a_connection_over_the_limit_takes_the_place_of_the_oldest() {
    let server = Server::start(Listener::Local);
    let begin = |_| {
        let mut stream = TcpStream::connect(server.address).unwrap();
        stream.write_all(b"G").unwrap();
        stream
    };
    let mut idle: Vec<_> = (0..CONNECTIONS).map(begin).collect();
    assert_eq!(server.call("GET", QUEUES, Value::Null).0, 200);
    idle[0].set_read_timeout(Some(READ_TIME / 2)).unwrap();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    idle[1].write_all(b"ET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").unwrap();
    assert_eq!(read_response(idle.swap_remove(1)).0, 200);
}
