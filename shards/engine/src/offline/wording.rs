//! Each consequence in words, with what to do about it where something can be done.

use std::fmt;

use super::report::Consequence;

/// A longer list of names is cut short in a sentence.
const LISTED: usize = 8;

impl fmt::Display for Consequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MessagesLost { of, messages, is_upper_bound } => {
                let bound = if *is_upper_bound { "up to " } else { "" };
                write!(f, "{of}: {bound}{}", counted(*messages, "message"))
            }
            Self::RecordsLost { of, partition, first, last, may_be_trimmed } => {
                write!(f, "{of}, partition {partition}: offsets {first} to {last}")?;
                f.write_str(if *may_be_trimmed { ", unless retention had removed them" } else { "" })
            }
            Self::SessionLost { namespace, subscriptions } => write!(
                f,
                "an MQTT session in {namespace:?} with {}, as its client id is lost",
                counted(*subscriptions as u64, "subscription")
            ),
            Self::GroupLost { namespace, offsets } => {
                let places = offsets.iter().map(|(stream, partition, offset)| {
                    format!("offset {offset} in partition {partition} of {stream:?}")
                });
                write!(
                    f,
                    "a consumer group in {namespace:?}, as its name is lost; it was at {}, which \
                     `trifurca group reset` can restore",
                    listed(places)
                )
            }
            Self::BindingLost { of, exchange } => {
                write!(f, "the exchange {exchange:?}, and the bindings from it to {of}")
            }
            Self::EndUncertain { of, partition, end } => write!(
                f,
                "{of}, partition {partition}: its next offset is {end}; if it had records from \
                 there on, they are lost and their offsets are given out again"
            ),
            Self::LaneUncertain { lane, queues } => {
                write!(f, "lane {lane} may have lost what no other record tells of: ")?;
                if !queues.is_empty() {
                    write!(f, "messages of {}; ", listed(queues.iter().map(ToString::to_string)))?;
                }
                f.write_str(
                    "messages on their way to other lanes; and changes to sessions, retained \
                     messages and groups' offsets, whose earlier states then come back",
                )
            }
            Self::CatalogUncertain => f.write_str(
                "the catalog may have lost destinations, bindings and changes to settings; an \
                 earlier retention, TTL or length limit then applies from the next start",
            ),
            Self::UsersUncertain => f.write_str(
                "the catalog may have lost users, and what those owned is no longer kept from others",
            ),
            Self::MayRepeat { of, at_most } => write!(
                f,
                "{of}: up to {} may have been acknowledged already",
                counted(*at_most, "waiting message")
            ),
            Self::MayResend { at_most } => write!(
                f,
                "up to {} that were on their way between lanes may have arrived already",
                counted(*at_most, "message")
            ),
            Self::Uncompacted { of, partition } => {
                write!(f, "{of}, partition {partition}: records that compaction had removed")
            }
            Self::Adopted { of, perhaps } => {
                write!(f, "{of} stands in for one whose definition is lost, or that was deleted")?;
                perhaps.iter().try_for_each(|name| write!(f, "; it looks like {name:?}"))
            }
            Self::Ended { of } => write!(f, "{of} had ended, and only the record of that is lost"),
            Self::ReplayEnded { of } => {
                write!(f, "the replay into {of} is ended, as its source's definition is lost")
            }
            Self::UserLocked { of, role, .. } => write!(
                f,
                "{of} ({role}) loses its password, role and rules, and its sessions their \
                 subscriptions, as a change to it or its deletion may be lost"
            ),
            Self::UserAdopted { of } => write!(
                f,
                "{of} is made anew with no password and no rules, so that its sessions keep their \
                 messages"
            ),
            Self::OwnerCreated { of } => write!(
                f,
                "{of} cannot log in, and owns what the locked users did; delete it before you \
                 restore their rules"
            ),
            Self::AnonymousDenied => f.write_str(
                "the user \"anonymous\" in \"default\" is made with no rules, as without it a \
                 listener that allows clients with no login would let them do anything",
            ),
            Self::Secured => f.write_str(
                "every client needs a login, as nothing shows that the broker never had a user",
            ),
            Self::AdminCreated { name } => {
                write!(f, "the broker-admin {name:?} is made, as no other is left")
            }
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().checked_sub(LISTED).filter(|&more| more > 0);
    let shown = items.take(LISTED).chain(more.map(|more| format!("and {more} more")));
    shown.collect::<Vec<_>>().join(", ")
}
