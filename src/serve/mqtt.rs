//! The flags of `trifurca serve` that concern MQTT clients.

use clap::value_parser;
use trifurca_engine::MqttConfig;
use trifurca_mqtt::Settings;
use trifurca_websocket::Origins;

use crate::units::parse_wait;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "MQTT")]
pub struct MqttOptions {
    /// The longest keep-alive that an MQTT 5 client is granted [default: any, and none]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u16).range(1..))]
    mqtt_max_keep_alive: Option<u16>,
    /// The most QoS 1 and 2 publishes that an MQTT 5 client may have unfinished
    #[arg(long, value_name = "N", default_value_t = Settings::default().receive_maximum,
        value_parser = value_parser!(u16).range(1..))]
    mqtt_receive_maximum: u16,
    /// Refuse a denied MQTT 5 subscription as an unspecified error, and tell only the log why
    #[arg(long)]
    mqtt_conceal_denials: bool,
    /// Let web pages from this origin open a WebSocket, but not use the API; may be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = parse_origin)]
    websocket_origin: Vec<String>,
    /// How often the counters under $SYS/broker/ are published; 0s turns them off
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_wait)]
    sys_interval: u64,
}

impl MqttOptions {
    pub fn config(&self, allowed_origins: &[String]) -> MqttConfig {
        MqttConfig {
            session: Settings {
                max_keep_alive_s: self.mqtt_max_keep_alive.unwrap_or(0),
                receive_maximum: self.mqtt_receive_maximum,
                conceals_denials: self.mqtt_conceal_denials,
            },
            origins: Origins([allowed_origins, &self.websocket_origin].concat()),
            sys_interval_ms: Some(self.sys_interval).filter(|&ms| ms > 0),
        }
    }
}

pub fn parse_origin(text: &str) -> Result<String, String> {
    let origin = text.strip_suffix('/').unwrap_or(text);
    let is_whole = |(scheme, host): (&str, &str)| {
        !scheme.is_empty() && !host.is_empty() && !host.contains(['/', '*'])
    };
    if matches!(origin, "*" | "null") || origin.split_once("://").is_some_and(is_whole) {
        return Ok(origin.into());
    }
    Err("write it as SCHEME://HOST[:PORT], such as https://app.example".into())
}
