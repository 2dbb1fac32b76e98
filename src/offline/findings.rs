//! A report as it is printed, for people and as JSON.

use serde_json::{Value, json};
use trifurca_engine::offline::{Effect, Report, Spot, Totals};

use crate::cli::output::{escape, messages};

/// Whether a report tells of a repair that has been made, or of one that could be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tense {
    Would,
    Has,
}

pub fn as_json(report: &Report) -> Value {
    let mut all = json!(report);
    all["intact"] = report.is_intact().into();
    for (at, consequence) in report.consequences.iter().enumerate() {
        all["consequences"][at]["effect"] = json!(consequence.effect());
        all["consequences"][at]["text"] = consequence.to_string().into();
    }
    all
}

/// Its sections, each of which ends with an empty line.
pub fn as_text(report: &Report, tense: Tense) -> String {
    let torn = report.torn.iter().map(|Spot { file, offset }| format!("{file} from byte {offset}"));
    let mut text =
        section("Last writes that a crash has torn, which were never acknowledged", torn);
    text += &section("Damaged", report.damage.iter());
    if !report.is_intact() && report.consequences.is_empty() && report.obstacles.is_empty() {
        text += "Nothing is lost with it.\n\n";
    }
    for (effect, would, has) in [
        (Effect::Lost, "Lost, unless a backup has it", "Lost"),
        (Effect::Uncertain, "Cannot be known", "Cannot be known"),
        (Effect::Repeated, "May be delivered again after a repair", "May be delivered again"),
        (Effect::Changed, "A repair would also change", "Changed"),
    ] {
        let lines = report.consequences.iter().filter(|it| it.effect() == effect);
        text += &section(if tense == Tense::Would { would } else { has }, lines);
    }
    text + &section("In the way of a repair", report.obstacles.iter())
}

pub fn totals(&Totals { lanes, records, chunks, messages: waiting }: &Totals) -> String {
    format!("lanes: {lanes}, records: {records}, chunks: {chunks}, waiting: {}", messages(waiting))
}

pub fn section(title: &str, lines: impl Iterator<Item = impl ToString>) -> String {
    let lines: String = lines.map(|line| format!("  {}\n", escape(line.to_string()))).collect();
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}\n") }
}
