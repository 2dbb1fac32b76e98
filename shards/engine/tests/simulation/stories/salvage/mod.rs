//! The directories that the stories leave are damaged, checked, repaired and served again.
//!
//! `TRIFURCA_SEEDS=FIRST..END` runs other seeds than the usual few.

mod harm;
mod view;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use trifurca_engine::Now;
use trifurca_engine::offline::{ADMIN, Consequence};
use trifurca_model::{
    AdminReply, AdminRequest, Claim, Description, Kind, QueueSettings, Reply, Request, Role, Rules,
    Secret, User,
};
use trifurca_storage::FileName;
use trifurca_storage::sim::SimDisk;

use self::harm::{Harm, check, repair};
use self::view::View;
use super::*;
use crate::stage::{Stage, Story, create};
use crate::world::{SIZES, World};
use crate::{START, chosen_seeds};

/// What a story has left.
struct Legacy {
    disk: SimDisk,
    now: Now,
    /// Its streams, shortly before it stopped.
    streams: Vec<Description>,
}

type Past = fn(&mut fastrand::Rng) -> Outcome<Legacy>;

/// Every other seed takes the mixed traffic, whose queues stand still while nobody is connected.
const PASTS: [Past; 11] = [
    past::<cleanup::Cleanup>,
    past::<dead_letters::DeadLetters>,
    past::<exactly_once::ExactlyOnce>,
    past::<exchanges::Exchanges>,
    past::<groups::Groups>,
    past::<growth::Growth>,
    past::<priorities::Priorities>,
    past::<readers::Readers>,
    past::<replay::Replay>,
    past::<retained::Retained>,
    past::<shares::Shares>,
];

/// Each past is damaged in this many ways, since it takes longer to make than to repair.
const ROUNDS: usize = 4;

type Counts = BTreeMap<&'static str, usize>;

/// Tells a story through some crashes, none of which may pass for damage, and stops it cleanly.
fn past<S: Story>(rng: &mut fastrand::Rng) -> Outcome<Legacy> {
    let world =
        World::start(SimDisk::new(rng.u64(..)), (rng.u16(1..=3), SIZES), START, rng.fork())?;
    let mut stage = Stage { world, rng: rng.fork() };
    let mut story = S::set_up(&mut stage)?;
    for crashes_left in (0..rng.u8(1..4)).rev() {
        story.connect(&mut stage)?;
        (0..rng.usize(100..1200)).try_for_each(|_| stage.beat(&mut story))?;
        if crashes_left > 0 {
            let (now, mut disk) = (stage.world.now, stage.world.end(rng.bool()));
            let report = check(&mut disk)?;
            ensure!(
                report.is_intact() && report.consequences.is_empty(),
                "a crash has left {report:?}"
            );
            stage.world = World::start(disk, (rng.u16(1..=3), SIZES), now, rng.fork())?;
        }
    }
    let streams = stage.list(Kind::Stream)?;
    stage.world.stop()?;
    Ok(Legacy { now: stage.world.now, disk: stage.world.end(true), streams })
}

fn salvage(seed: u64) -> Outcome<Counts> {
    let (mut rng, mut counts) = (fastrand::Rng::with_seed(seed), Counts::new());
    let is_mixed = seed.is_multiple_of(2);
    let past = if is_mixed { past::<mixed::Mixed> } else { PASTS[seed as usize / 2 % PASTS.len()] };
    let Legacy { disk: sound, now, streams } = past(&mut rng)?;
    let mut before = View::of(&sound, now, &mut rng)?;
    if !is_mixed {
        before.go_back_to(&streams);
    }
    for _ in 0..ROUNDS {
        let (mut disk, mut harms) = (sound.clone(), Vec::new());
        for _ in 0..[1, 1, 2, 4][rng.usize(..4)] {
            let (harm, top) =
                (Harm::draw(&mut rng), ["lanes", "lanes", "streams", "catalog"][rng.usize(..4)]);
            harms.extend(harm.befall(&mut disk, top, &mut rng)?.map(|place| (harm, place)));
        }
        let report = check(&mut disk).map_err(|error| format!("{harms:?}: {error}"))?;
        let mut round = || {
            let mut add = |what, count| *counts.entry(what).or_default() += count;
            if !report.is_intact() {
                add("repairs", 1);
                add("crashes in a repair", repair(&mut disk, &report, &mut rng)?);
                let left = check(&mut disk)?;
                ensure!(
                    left.is_intact() && left.consequences.is_empty(),
                    "the repair has left {left:?}"
                );
            }
            let after = View::of(&disk, now, &mut rng)?;
            // Only the catalog could tell what was in a lane that has gone without a trace.
            let is_lane = |it: &(_, (FileName, _))| matches!(it, (Harm::LostDirectory, (file, _)) if file.starts_with("lanes"));
            if harms.iter().any(is_lane)
                && report.consequences.iter().any(|it| matches!(it, Consequence::CatalogUncertain))
            {
                return Ok(());
            }
            add("stream records lost", before.check_streams(&after, &report)?);
            for queue in ["kept", "work"].into_iter().filter(|_| is_mixed) {
                let (lost, counted) = before.check_queue(queue, &after, &report)?;
                ensure!(
                    lost <= 1 || !matches!(harms[..], [(Harm::Bit, _)]),
                    "one bit costs {queue} {lost} messages"
                );
                add("queued messages lost", lost);
                add("of those, counted in the report", counted);
            }
            Outcome::Ok(())
        };
        round().map_err(|error| format!("{error}\nafter {harms:?}\n{report:?}"))?;
    }
    Ok(counts)
}

/// Users come, change and go, and each state of one has rules of its own.
fn secure(seed: u64) -> Outcome<Counts> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut disk = SimDisk::new(seed);
    for run in 0..rng.u8(1..4) {
        let mut world = World::start(disk, (1, SIZES), START, rng.fork())?;
        for step in 0..rng.u8(1..20) {
            let (name, state) = (format!("user-{}", rng.u8(..5)), format!("{run}-{step}"));
            let (rules, secret) = (
                Rules { publish: vec![state.clone()], ..Rules::default() },
                Some(Secret(state.clone())),
            );
            let role = if (run, step) == (0, 0) { Role::BrokerAdmin } else { Role::Client };
            let request = match if role == Role::Client { rng.u8(..5) } else { 0 } {
                0 | 1 => AdminRequest::CreateUser(User { name, role, rules, secret }),
                2 => AdminRequest::UpdateUser {
                    name,
                    role: None,
                    rules: Some(rules),
                    secret: Some(secret),
                },
                3 => AdminRequest::DeleteUser(name),
                _ => {
                    world.admin(create(&state, QueueSettings::default(), &[]))??;
                    continue;
                }
            };
            let answer = world.admin(Request::Admin(request.into()))?;
            ensure!(answer.is_ok() || role == Role::Client, "{answer:?}");
        }
        world.stop()?;
        disk = world.end(true);
    }
    let before = View::of(&disk, START, &mut rng)?;
    for _ in 0..rng.u8(1..3) {
        Harm::draw(&mut rng).befall(&mut disk, "catalog", &mut rng)?;
    }
    let report = check(&mut disk)?;
    if !report.is_intact() {
        repair(&mut disk, &report, &mut rng)?;
    }
    let (mut kept, mut locked) = (0, 0);
    for user in View::of(&disk, START, &mut rng)?.users.iter().filter(|it| it.name != ADMIN) {
        let is_locked = *user == User { name: user.name.clone(), ..User::default() };
        ensure!(is_locked || before.users.contains(user), "{user:?} is back\n{report:?}");
        *(if is_locked { &mut locked } else { &mut kept }) += usize::from(user.name != "anonymous");
    }
    let mut world = World::start(disk, (1, SIZES), START, rng)?;
    let request = Request::Admin(AdminRequest::Identify(Claim::default()).into());
    let Reply::Admin(reply) = world.admin(request)?? else { unreachable!() };
    ensure!(matches!(*reply, AdminReply::Identity(it) if !it.is_open), "it is open\n{report:?}");
    Ok(Counts::from([("users kept", kept), ("users locked", locked)]))
}

fn run_seeds(usual: u64, run: fn(u64) -> Outcome<Counts>) {
    let (mut total, mut failures) = (Counts::new(), Vec::new());
    let seeds = chosen_seeds().unwrap_or(0..usual);
    for seed in seeds.clone() {
        match catch_unwind(|| run(seed).map_err(|error| error.to_string())) {
            Ok(Ok(counts)) => {
                counts.into_iter().for_each(|(what, it)| *total.entry(what).or_default() += it)
            }
            failed => failures.push(format!(
                "seed {seed}: {:.3000}",
                failed.map_or("a panic".into(), Result::unwrap_err)
            )),
        }
        assert!(failures.len() < 10, "\n{}", failures.join("\n\n"));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
    println!("The seeds {seeds:?} break no rule: {total:#?}");
    assert!(seeds != (0..usual) || total.values().all(|&count| count > 0), "{total:?}");
}

#[test]
fn a_repair_keeps_what_is_intact_and_reports_the_rest() {
    run_seeds(2 * PASTS.len() as u64, salvage);
}

#[test]
fn no_damage_to_the_catalog_lets_anybody_in() {
    run_seeds(60, secure);
}
