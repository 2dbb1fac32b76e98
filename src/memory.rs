//! The memory budget: its default, each shard's share, and how much the process holds.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use trifurca_engine::{MIN_SHARD_MEMORY_BYTES, Sizes};
use trifurca_model::limits;

use crate::units::{exact_bytes, rounded_bytes};

/// No default is less than this for each shard, with which the largest message still fits.
const ROOMY_SHARD_BYTES: u64 = 512 << 20;

const CGROUPS: &str = "/sys/fs/cgroup";

/// What all shards may use together.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub bytes: u64,
    shards: u16,
}

impl Budget {
    /// The one that is `wanted`, or else half of what the process may have.
    pub fn new(wanted: Option<u64>, shards: u16) -> Result<Self> {
        let default = || (available_bytes() / 2).max(ROOMY_SHARD_BYTES * u64::from(shards));
        let (bytes, each) = (wanted.unwrap_or_else(default), MIN_SHARD_MEMORY_BYTES as u64);
        ensure!(
            bytes / u64::from(shards) >= each,
            "each shard needs {} of the memory budget; raise --memory to {}, or lower --shards",
            exact_bytes(each),
            exact_bytes(each * u64::from(shards)),
        );
        Ok(Self { bytes, shards })
    }

    pub fn sizes(self) -> Sizes {
        Sizes::within((self.bytes / u64::from(self.shards)) as usize, self.shards)
    }

    /// Starts to compare the process with it, and says now what it rules out.
    pub fn watch(self) -> Watch {
        let largest_bytes = self.sizes().largest_claim_bytes();
        if largest_bytes <= limits::MESSAGE_BYTES {
            tracing::warn!(
                "with this memory budget a message must be smaller than {}",
                rounded_bytes(largest_bytes as u64)
            );
        }
        Watch { budget_bytes: self.bytes, is_over: false }
    }
}

/// Tells the log when the process has outgrown its budget.
#[derive(Debug)]
pub struct Watch {
    budget_bytes: u64,
    is_over: bool,
}

impl Watch {
    pub fn look(&mut self) {
        let Some(resident_bytes) = resident_bytes() else { return };
        let most_bytes = if self.is_over { self.budget_bytes / 10 * 9 } else { self.budget_bytes };
        let is_over = resident_bytes > most_bytes;
        if !std::mem::replace(&mut self.is_over, is_over) && is_over {
            tracing::warn!(
                "the broker holds {} of memory, and its budget is {}; connections, subscriptions, \
                 retained messages and backlogs each take some that it cannot refuse",
                rounded_bytes(resident_bytes),
                rounded_bytes(self.budget_bytes),
            );
        }
    }
}

/// The host's memory, or less if a control group says so.
pub fn available_bytes() -> u64 {
    let host = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new(CGROUPS), &groups);
    (host.totalram * u64::from(host.mem_unit)).min(limit.unwrap_or(u64::MAX))
}

/// What the process has in memory now, if the kernel tells.
pub fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The lowest limit of the `groups` and of those above them, in either version of the hierarchy.
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let lowest = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(group).join(file)).ok();
        Path::new(path).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(lowest).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/memory.max", "2000\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/c/memory.max", "3000\n"),
            ("memory/memory.limit_in_bytes", "1000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let limit = |groups| cgroup_limit(root.path(), groups);
        assert_eq!(limit("0::/a/b/c\n"), Some(2000));
        assert_eq!(limit("5:cpu:/a\n4:memory:/docker/1f\n"), Some(1000));
        assert_eq!(limit("0::/elsewhere\n"), None);
    }

    #[test]
    fn too_small_a_budget_is_refused_with_the_one_that_would_do() {
        let error = Budget::new(Some(500 << 20), 4).unwrap_err().to_string();
        assert!(error.contains("raise --memory to 512 MiB"), "{error}");
        assert_eq!(Budget::new(Some(512 << 20), 4).unwrap().sizes().memory_bytes, 128 << 20);
    }
}
