//! Takes one session through its input, with answers that depend on nothing but the question.

use trifurca_model::{
    Appended, Command, Outcome, Proof, Publication, Refusal, RefusalKind, Reply, Request, Scratch,
    Session, Topic, Violation,
};

use crate::memory;

/// All that a session has done.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    pub commands: Vec<Command<'static>>,
    pub output: Vec<u8>,
    pub violation: Option<Violation>,
}

enum Progress {
    NeedsInput,
    Closed,
}

/// Checks that a session does the same whether `input` comes at once or in pieces, and in bounded
/// memory.
pub fn check<S: Session>(new: impl Fn() -> S, input: &[u8], piece_bytes: usize) -> Transcript {
    let mut scratch = Scratch::default();
    let (whole, peak_bytes) = memory::measure(|| run(new(), [input], &mut scratch));
    // Records are inflated there, and have a bound of their own.
    let limit_bytes = memory::allowance(input) + 2 * scratch.payload.capacity();
    assert!(peak_bytes <= limit_bytes, "{} bytes took {peak_bytes}", input.len());
    assert_eq!(run(new(), input.chunks(piece_bytes), &mut scratch), whole);
    whole
}

pub fn run<'a>(
    mut session: impl Session,
    pieces: impl IntoIterator<Item = &'a [u8]>,
    scratch: &mut Scratch,
) -> Transcript {
    let (mut transcript, mut input) = (Transcript::default(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        match feed(&mut session, &mut input, scratch, &mut transcript) {
            Ok(Progress::NeedsInput) => continue,
            Ok(Progress::Closed) => {}
            Err(violation) => transcript.violation = Some(violation),
        }
        break;
    }
    session.flush(&mut transcript.output);
    if let Some(Violation(line)) = &transcript.violation {
        assert!(!line.contains(char::is_control), "a client can write to the log: {line:?}");
    }
    transcript
}

fn feed(
    session: &mut impl Session,
    input: &mut Vec<u8>,
    scratch: &mut Scratch,
    Transcript { commands, output, .. }: &mut Transcript,
) -> Result<Progress, Violation> {
    let mut consumed = 0;
    loop {
        let step = session.receive(&input[consumed..], scratch, output)?;
        consumed += step.consumed;
        match step.command {
            None if step.consumed == 0 => break,
            None => {}
            Some(command) => commands.push(execute(session, command, output)?),
        }
        if let Some(Command::Close { .. }) = commands.last() {
            return Ok(Progress::Closed);
        }
    }
    input.drain(..consumed);
    Ok(Progress::NeedsInput)
}

/// Answers a command at once, and returns it in a form that owns its bytes.
fn execute(
    session: &mut impl Session,
    command: Command<'_>,
    out: &mut Vec<u8>,
) -> Result<Command<'static>, Violation> {
    let owned = match command {
        Command::Publish { message, receipt } => {
            let publication = Publication { message: (&message).into(), copies: Vec::new() };
            Command::PublishCopies(publication.into(), receipt)
        }
        Command::PublishCopies(publication, receipt) => {
            Command::PublishCopies(publication, receipt)
        }
        Command::PublishOnce(message, id, receipt) => Command::PublishOnce(message, id, receipt),
        Command::Release(id) => {
            session.released(id, id.0 % 2 == 1, out);
            Command::Release(id)
        }
        Command::Append(appends) => {
            for receipt in appends.iter().rev().filter_map(|append| append.receipt) {
                session.appended(receipt, Ok(Appended::default()), out);
            }
            let places = appends.iter().map(|it| (it.stream, it.partition, it.batch.len()));
            Command::Warn(format!("{:?}", Vec::from_iter(places)))
        }
        Command::Request(request) => {
            session.reply(answer(&request), out)?;
            Command::Request(request)
        }
        Command::Close { publish_will, session_expiry_s } => {
            Command::Close { publish_will, session_expiry_s }
        }
        Command::Warn(line) => {
            assert!(!line.contains(char::is_control), "a client can write to the log: {line:?}");
            Command::Warn(line)
        }
        other => Command::Warn(format!("{other:?}")),
    };
    let (message, receipt) = match &owned {
        Command::PublishCopies(publication, receipt) => (publication.message.view(), *receipt),
        Command::PublishOnce(message, _, receipt) => (message.view(), Some(*receipt)),
        _ => return Ok(owned),
    };
    // The engine stores a topic, and sends it on, without looking at it again.
    assert_eq!(Topic::parse(message.topic.as_bytes()), Ok(message.topic));
    let outcome = if message.size() % 2 == 0 { Outcome::Routed } else { Outcome::Unroutable };
    receipt.map_or(Ok(()), |receipt| session.published(receipt, outcome, out))?;
    Ok(owned)
}

fn answer(request: &Request) -> Result<Reply, Refusal> {
    Ok(match request {
        Request::Login(login) => match login.proof {
            Proof::ScramFirst { .. } => Reply::Challenge("r=nonce,s=c2FsdA==,i=4096".into()),
            Proof::ScramFinal { .. } => Reply::Admitted { user: "u".into(), server_final: None },
            _ => Reply::Done,
        },
        Request::OpenSession(open) => Reply::Session {
            resumed: !open.clean_start,
            assigned_client_id: open.client_id.is_empty().then(|| "assigned".into()),
            memo: 0,
        },
        Request::Subscribe(items) => Reply::Each(vec![Ok(()); items.len()]),
        Request::Unsubscribe(items) => Reply::Each(vec![Ok(()); items.len()]),
        Request::Consume(_) | Request::Cancel { .. } | Request::Bind { .. } => Reply::Done,
        Request::Get { .. } => Reply::Empty,
        Request::Delete { .. } | Request::Purge { .. } => Reply::Removed(0),
        Request::Commit(publishes, _) => Reply::Committed(vec![Outcome::Routed; publishes.len()]),
        Request::NewProducerId => Reply::ProducerId(1),
        // By now it has been decoded. What follows from a real answer is for the real engine.
        _ => return Err(Refusal::new(RefusalKind::Denied, "the stand-in keeps nothing")),
    })
}
