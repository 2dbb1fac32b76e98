//! A fuzz target: some properties, of which an input's first byte picks one.

use std::path::Path;
use std::{env, fs, io};

/// Something that holds for all bytes.
#[derive(Debug)]
pub(crate) struct Property {
    /// Panics if it does not hold.
    pub check: fn(&[u8]),
    /// Inputs that get far, for mutation to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Pieces that mean something in its input, and that mutation would take long to find.
    pub words: &'static [&'static str],
}

/// Properties that are fuzzed together.
#[derive(Debug)]
pub struct Target(pub(crate) &'static [Property]);

impl Target {
    /// Panics if `input` breaks a property.
    pub fn check(&self, input: &[u8]) {
        if let Some((&first, rest)) = input.split_first() {
            (self.0[usize::from(first) % self.0.len()].check)(rest);
        }
    }

    /// Writes libFuzzer's starting corpus and its dictionary to `TRIFURCA_FUZZ_HOME`, if that is set.
    pub fn sow(&self) {
        if let Some(home) = env::var_os("TRIFURCA_FUZZ_HOME") {
            self.write(home.as_ref())
                .unwrap_or_else(|error| panic!("writing to {home:?}: {error}"));
        }
    }

    fn write(&self, home: &Path) -> io::Result<()> {
        fs::create_dir_all(home.join("corpus"))?;
        // libFuzzer refuses an empty dictionary.
        let mut words = String::from("\"\\xff\\xff\\xff\\xff\"\n");
        for (first, property) in (0_u8..).zip(self.0) {
            for (number, seed) in (property.seeds)().iter().enumerate() {
                let file = home.join(format!("corpus/seed-{first}-{number}"));
                fs::write(file, [&[first], &seed[..]].concat())?;
            }
            for word in property.words {
                let escaped: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
                words += &format!("\"{escaped}\"\n");
            }
        }
        fs::write(home.join("words"), words)
    }
}
