//! What an administrator may do meanwhile. Some of what clients send is decoded only for a report.

use trifurca_model::{
    AdminRequest, DEFAULT_NAMESPACE, GroupRequest, GroupReset, Kind, Namespace, Offset, Page,
    Quotas, Replay, ReplayStart, Request, ResetScope, ResetTo, Rules, Secret, User,
};

use crate::choices::Choices;
use crate::speakers::USER;

const KINDS: [Kind; 5] =
    [Kind::Queue, Kind::Stream, Kind::Subscription, Kind::Exchange, Kind::ReplayLog];

pub fn request(choices: &mut Choices<'_>) -> Request {
    let (kind, queue) = (choices.below(12), choices.pick(&["q", "d", "r"]).to_owned());
    let number = choices.number();
    match kind {
        0 => Request::List(choices.pick(&KINDS)),
        1 => Request::Peek { queue, skip: number, count: 10 },
        2 => Request::Redrive { queue, to: choices.flag().then(|| "r".into()), count: None },
        3 => {
            let from = match choices.below(4) {
                0 => ReplayStart::Beginning,
                1 => ReplayStart::Ago(number),
                2 => ReplayStart::Time(number),
                _ => ReplayStart::MessageId(number.to_string()),
            };
            Request::Replay(Replay { queue, stream: choices.flag().then(|| "t".into()), from })
        }
        4 if choices.flag() => Request::CancelReplay { queue },
        4 => Request::Status,
        5 => Request::Group(GroupRequest::ReportAll),
        6 => {
            let offset = ResetTo::Offset(Offset(number));
            let to =
                choices.pick(&[ResetTo::End, offset, ResetTo::Time(number), ResetTo::Ago(number)]);
            let reset =
                GroupReset { group: "g".into(), scope: ResetScope::All, to, is_dry_run: false };
            Request::Group(GroupRequest::Reset(reset))
        }
        _ => Request::Admin(administer(choices, number).into()),
    }
}

fn administer(choices: &mut Choices<'_>, number: u64) -> AdminRequest {
    let page = Page { after: None, limit: 10 };
    match choices.below(12) {
        0 => AdminRequest::Connections(page),
        1 => AdminRequest::Sessions(page),
        2 => AdminRequest::Retained(None, page),
        3 => AdminRequest::ClearRetained(None),
        4 => AdminRequest::EndSession("one".into()),
        5 => AdminRequest::Drops,
        6 => AdminRequest::Metrics,
        7 => {
            let (user, client_id) = (choices.flag().then(|| USER.into()), Some("one".into()));
            AdminRequest::Explain { topic: "a/b".into(), user, client_id }
        }
        8 => {
            let [connections, storage_bytes, publish_rate] =
                [(); 3].map(|()| choices.one_in(3).then_some(number));
            let quotas = Quotas { connections, storage_bytes, publish_rate };
            AdminRequest::UpdateNamespace(Namespace { quotas, ..Namespace::new(DEFAULT_NAMESPACE) })
        }
        9 | 10 => {
            let (name, secret) = (USER.into(), Some(Secret("the host checks it".into())));
            AdminRequest::CreateUser(User {
                name,
                rules: rules(choices),
                secret,
                ..User::default()
            })
        }
        _ => {
            let (name, rules) = (USER.into(), Some(rules(choices)));
            AdminRequest::UpdateUser { name, role: None, rules, secret: None }
        }
    }
}

fn rules(choices: &mut Choices<'_>) -> Rules {
    let mut rules = Rules::everything();
    let topic = vec![choices.pick(&["a/b", "t", "a/#", "+/%c", "$queue/r"]).to_owned()];
    let name = vec![choices.pick(&["q", "queue:*", "stream:*", "group:g"]).to_owned()];
    match choices.below(7) {
        0 => rules.deny_publish = topic,
        1 => rules.deny_subscribe = topic,
        2 => (rules.subscribe, rules.narrow_subscriptions) = (topic, true),
        3 => rules.publish = topic,
        4 => rules.consume = name,
        5 => rules.manage = name,
        _ => {}
    }
    rules
}
