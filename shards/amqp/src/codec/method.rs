//! Every method, defined once: the enum, its decoder and its encoder come from one table.

use super::fields::{Decoder, Encoder, field_type};
use super::frame::write_frame;
use super::{DecodeError, FrameKind};

/// Each row is `CLASS METHOD "name" Variant [reserved] { fields } [reserved];`. Reserved fields
/// are skipped when read and written as zero.
macro_rules! methods {
    ($(
        $class:literal $id:literal $name:literal $variant:ident
        $([$($before:ident)*])?
        $({ $($field:ident: $type:ident),* } $([$($after:ident)*])?)?;
    )*) => {
        /// The payload of a method frame. Fields have their names in the specification, and a
        /// short string is cut to 255 bytes when it is written.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Method<'a> {$(
            #[doc = concat!("`", $name, "`.")]
            $variant $({$(
                #[doc = concat!("Of type `", stringify!($type), "`.")]
                $field: field_type!($type, 'a),
            )*})?,
        )*}

        impl<'a> Method<'a> {
            /// Reads a method frame's payload.
            pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
                Self::decode_inline(payload)
            }

            /// [`decode`](Self::decode) for a caller that matches on the result at once, so that
            /// the fields stay in registers.
            #[inline(always)]
            pub(crate) fn decode_inline(payload: &'a [u8]) -> Result<Self, DecodeError> {
                let mut fields = Decoder::new(payload);
                let method = match (fields.short()?, fields.short()?) {
                    $(($class, $id) => {
                        $($(fields.$before()?;)*)?
                        $($(let $field = fields.$type()?;)* $($(fields.$after()?;)*)?)?
                        Self::$variant $({ $($field),* })?
                    })*
                    (class, id) => return Err(DecodeError::UnknownMethod(class, id)),
                };
                fields.finish()?;
                Ok(method)
            }

            /// Appends it as a frame.
            // Callers name the variant, so inlining leaves only that variant's arm.
            #[inline(always)]
            pub fn write(self, channel: u16, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        write_frame(FrameKind::Method, channel, out, #[inline(always)] |out| {
                            let mut fields = Encoder::new(out);
                            fields.short($class);
                            fields.short($id);
                            $($(fields.$before(Default::default());)*)?
                            $(
                                $(fields.$type($field);)*
                                $($(fields.$after(Default::default());)*)?
                            )?
                        })
                    }
                )*}
            }

            /// Its class id and method id.
            pub fn ids(&self) -> (u16, u16) {
                match self {
                    $(Self::$variant { .. } => ($class, $id),)*
                }
            }

            /// Its name, such as `basic.publish`.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

methods! {
    10 10 "connection.start" ConnectionStart {
        version_major: octet, version_minor: octet, server_properties: table,
        mechanisms: longstr, locales: longstr
    };
    10 11 "connection.start-ok" ConnectionStartOk {
        client_properties: table, mechanism: shortstr, response: longstr, locale: shortstr
    };
    10 20 "connection.secure" ConnectionSecure { challenge: longstr };
    10 21 "connection.secure-ok" ConnectionSecureOk { response: longstr };
    10 30 "connection.tune" ConnectionTune { channel_max: short, frame_max: long, heartbeat: short };
    10 31 "connection.tune-ok" ConnectionTuneOk {
        channel_max: short, frame_max: long, heartbeat: short
    };
    10 40 "connection.open" ConnectionOpen { virtual_host: shortstr } [shortstr bit];
    10 41 "connection.open-ok" ConnectionOpenOk [shortstr];
    10 50 "connection.close" ConnectionClose {
        reply_code: short, reply_text: shortstr, class_id: short, method_id: short
    };
    10 51 "connection.close-ok" ConnectionCloseOk;
    10 60 "connection.blocked" ConnectionBlocked { reason: shortstr };
    10 61 "connection.unblocked" ConnectionUnblocked;
    10 70 "connection.update-secret" ConnectionUpdateSecret { new_secret: longstr, reason: shortstr };
    10 71 "connection.update-secret-ok" ConnectionUpdateSecretOk;

    20 10 "channel.open" ChannelOpen [shortstr];
    20 11 "channel.open-ok" ChannelOpenOk [longstr];
    20 20 "channel.flow" ChannelFlow { active: bit };
    20 21 "channel.flow-ok" ChannelFlowOk { active: bit };
    20 40 "channel.close" ChannelClose {
        reply_code: short, reply_text: shortstr, class_id: short, method_id: short
    };
    20 41 "channel.close-ok" ChannelCloseOk;

    30 10 "access.request" AccessRequest [shortstr octet];
    30 11 "access.request-ok" AccessRequestOk { ticket: short };

    40 10 "exchange.declare" ExchangeDeclare [short] {
        exchange: shortstr, exchange_type: shortstr, passive: bit, durable: bit, auto_delete: bit,
        internal: bit, no_wait: bit, arguments: table
    };
    40 11 "exchange.declare-ok" ExchangeDeclareOk;
    40 20 "exchange.delete" ExchangeDelete [short] {
        exchange: shortstr, if_unused: bit, no_wait: bit
    };
    40 21 "exchange.delete-ok" ExchangeDeleteOk;
    40 30 "exchange.bind" ExchangeBind [short] {
        destination: shortstr, source: shortstr, routing_key: shortstr, no_wait: bit,
        arguments: table
    };
    40 31 "exchange.bind-ok" ExchangeBindOk;
    40 40 "exchange.unbind" ExchangeUnbind [short] {
        destination: shortstr, source: shortstr, routing_key: shortstr, no_wait: bit,
        arguments: table
    };
    40 51 "exchange.unbind-ok" ExchangeUnbindOk;

    50 10 "queue.declare" QueueDeclare [short] {
        queue: shortstr, passive: bit, durable: bit, exclusive: bit, auto_delete: bit,
        no_wait: bit, arguments: table
    };
    50 11 "queue.declare-ok" QueueDeclareOk {
        queue: shortstr, message_count: long, consumer_count: long
    };
    50 20 "queue.bind" QueueBind [short] {
        queue: shortstr, exchange: shortstr, routing_key: shortstr, no_wait: bit, arguments: table
    };
    50 21 "queue.bind-ok" QueueBindOk;
    50 30 "queue.purge" QueuePurge [short] { queue: shortstr, no_wait: bit };
    50 31 "queue.purge-ok" QueuePurgeOk { message_count: long };
    50 40 "queue.delete" QueueDelete [short] {
        queue: shortstr, if_unused: bit, if_empty: bit, no_wait: bit
    };
    50 41 "queue.delete-ok" QueueDeleteOk { message_count: long };
    50 50 "queue.unbind" QueueUnbind [short] {
        queue: shortstr, exchange: shortstr, routing_key: shortstr, arguments: table
    };
    50 51 "queue.unbind-ok" QueueUnbindOk;

    60 10 "basic.qos" BasicQos { prefetch_size: long, prefetch_count: short, global: bit };
    60 11 "basic.qos-ok" BasicQosOk;
    60 20 "basic.consume" BasicConsume [short] {
        queue: shortstr, consumer_tag: shortstr, no_local: bit, no_ack: bit, exclusive: bit,
        no_wait: bit, arguments: table
    };
    60 21 "basic.consume-ok" BasicConsumeOk { consumer_tag: shortstr };
    60 30 "basic.cancel" BasicCancel { consumer_tag: shortstr, no_wait: bit };
    60 31 "basic.cancel-ok" BasicCancelOk { consumer_tag: shortstr };
    60 40 "basic.publish" BasicPublish [short] {
        exchange: shortstr, routing_key: shortstr, mandatory: bit, immediate: bit
    };
    60 50 "basic.return" BasicReturn {
        reply_code: short, reply_text: shortstr, exchange: shortstr, routing_key: shortstr
    };
    60 60 "basic.deliver" BasicDeliver {
        consumer_tag: shortstr, delivery_tag: longlong, redelivered: bit, exchange: shortstr,
        routing_key: shortstr
    };
    60 70 "basic.get" BasicGet [short] { queue: shortstr, no_ack: bit };
    60 71 "basic.get-ok" BasicGetOk {
        delivery_tag: longlong, redelivered: bit, exchange: shortstr, routing_key: shortstr,
        message_count: long
    };
    60 72 "basic.get-empty" BasicGetEmpty [shortstr];
    60 80 "basic.ack" BasicAck { delivery_tag: longlong, multiple: bit };
    60 90 "basic.reject" BasicReject { delivery_tag: longlong, requeue: bit };
    60 100 "basic.recover-async" BasicRecoverAsync { requeue: bit };
    60 110 "basic.recover" BasicRecover { requeue: bit };
    60 111 "basic.recover-ok" BasicRecoverOk;
    60 120 "basic.nack" BasicNack { delivery_tag: longlong, multiple: bit, requeue: bit };

    85 10 "confirm.select" ConfirmSelect { no_wait: bit };
    85 11 "confirm.select-ok" ConfirmSelectOk;

    90 10 "tx.select" TxSelect;
    90 11 "tx.select-ok" TxSelectOk;
    90 20 "tx.commit" TxCommit;
    90 21 "tx.commit-ok" TxCommitOk;
    90 30 "tx.rollback" TxRollback;
    90 31 "tx.rollback-ok" TxRollbackOk;
}
