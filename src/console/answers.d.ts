// The API's answers, as far as the console reads them.

declare namespace Api {
  type Role = "client" | "monitor" | "admin" | "broker-monitor" | "broker-admin";

  interface Session {
    user: string | null;
    namespace: string;
    role: Role;
    is_open: boolean;
    confined_to: string | null;
  }

  interface Page<T> {
    items: T[];
    next: string | null;
  }

  interface Namespace {
    name: string;
    server_names: string[];
    quotas: Record<"connections" | "storage_bytes" | "publish_rate", number | null>;
  }

  interface User {
    name: string;
    role: Role;
    rules: Record<string, string[] | boolean>;
    has_password: boolean;
  }

  interface NamespaceStatus {
    time_ms: number;
    counters: Record<string, number>;
  }

  interface Shard {
    connections: number;
    published: number;
    busy_ns: number;
    routing: { counts: number[] };
    commits: { counts: number[] };
  }

  interface BrokerStatus {
    time_ms: number;
    version: string;
    shards: Shard[];
    latency_bounds_us: number[];
    disk: { free_bytes: number; reserve_bytes: number; low: boolean };
  }

  interface Binding {
    exchange: string;
    key: string;
    arguments?: Record<string, unknown>;
  }

  interface Bound {
    name: string;
    filters: string[];
    bindings?: Binding[];
  }

  interface Replay {
    state: "running" | "done" | "cancelled" | "failed";
    scanned: number;
    total: number;
    resent: number;
    error?: string | null;
  }

  interface Queue extends Bound {
    kind: "queue";
    durable: boolean;
    max_length: number | null;
    ready: number;
    ready_bytes: number;
    delayed: number;
    unacked: number;
    consumers: number;
    replay: Replay | null;
    flow: Record<"received" | "delivered" | "acknowledged" | "dropped", number>;
  }

  interface Partition {
    start_offset: number;
    end_offset: number;
    bytes: number;
  }

  interface Stream extends Bound {
    kind: "stream";
    partition_stats: Partition[];
  }

  interface Subscription extends Bound {
    kind: "subscription";
    consumers: number;
    delivered: number;
  }

  interface Exchange extends Bound {
    kind: "exchange";
    type: string;
    bindings_from: number;
  }

  type Destination = Queue | Stream | Subscription | Exchange;

  interface Group {
    name: string;
    state: string;
    lag: number | null;
    members: { member_id: string; client_id: string; host: string }[];
    partitions: {
      stream: string;
      partition: number;
      offset: number | null;
      end_offset: number;
      lag: number | null;
      member_id: string | null;
    }[];
  }

  interface Connection {
    id: string;
    protocol: "mqtt" | "amqp" | "kafka";
    peer: string;
    user: string | null;
    client_id: string | null;
    is_tls: boolean;
    is_websocket: boolean;
    opened_at_ms: number;
    received_bytes: number;
    sent_bytes: number;
    waiting_bytes: number;
    sources: string[];
    paused_for: string | null;
  }

  interface ClientSession {
    client_id: string;
    user: string | null;
    connection: string | null;
    expiry_s: number;
    subscriptions: { source: string; qos: number }[];
    backlog: number;
  }

  /** Text under `Name`, or other bytes under `Name_base64`. */
  type Bytes<Name extends string> = Partial<Record<Name | `${Name}_base64`, string | null>>;

  interface Message extends Bytes<"payload"> {
    headers: (Bytes<"name"> & Bytes<"value">)[];
  }

  interface Waiting extends Message {
    topic: string;
    published_at_ms: number;
    delivery_count: number;
    due_at_ms: number | null;
  }

  interface StreamRecord extends Message, Bytes<"key"> {
    topic: string;
    offset: number;
    timestamp_ms: number | null;
  }

  interface Records {
    items: StreamRecord[];
    start_offset: number;
    end_offset: number;
  }

  interface Retained extends Bytes<"preview"> {
    topic: string;
    size: number;
    published_at_ms: number;
  }

  interface Drop extends Bytes<"preview"> {
    first_at_ms: number;
    last_at_ms: number;
    count: number;
    reason: string;
    place: string;
    detail: string;
    topic: string | null;
    size: number;
  }

  interface Explanation {
    topic: string;
    names: { mqtt: string; amqp: { exchange: string; routing_key: string }; kafka: string | null };
    denial: string | null;
    reached: { kind: string; name: string; through: string[]; withheld: string | null }[];
    is_cut_short: boolean;
  }
}
