//! Which CPUs the generator and a temporary broker get.

use anyhow::{Context, Result, ensure};
use trifurca_runtime::parse_cpus;

use crate::args::RunArgs;

/// One thread or shard runs on each CPU listed.
#[derive(Debug, PartialEq, Eq)]
pub struct Placement {
    pub generator: Vec<usize>,
    /// Empty unless the broker is a temporary one.
    pub broker: Vec<usize>,
}

impl Placement {
    /// A side that names no CPUs gets those that the other left. If neither does, they get half each.
    pub fn new(args: &RunArgs, allowed: &[usize]) -> Result<Self> {
        let parse = |list: Option<&str>| list.map(|list| parse_cpus(list, allowed)).transpose();
        let generator = parse(args.cpus.as_deref()).context("--cpus is not valid")?;
        let broker = parse(args.broker_cpus.as_deref()).context("--broker-cpus is not valid")?;
        let others = |taken: &[usize]| {
            let free: Vec<_> = allowed.iter().copied().filter(|cpu| !taken.contains(cpu)).collect();
            if free.is_empty() { allowed.to_vec() } else { free }
        };
        let threads = args.threads.map(usize::from);
        let mut generator = generator.unwrap_or_else(|| match &broker {
            Some(broker) => others(broker),
            None => {
                let count = threads.unwrap_or(allowed.len().div_ceil(2));
                allowed[allowed.len().saturating_sub(count)..].to_vec()
            }
        });
        let broker = match args.url {
            Some(_) => Vec::new(),
            None => broker.unwrap_or_else(|| others(&generator)),
        };
        let threads = threads.unwrap_or(generator.len());
        ensure!(
            threads <= generator.len(),
            "--threads {threads} needs as many CPUs, and the generator has {generator:?}"
        );
        let consumers = usize::from(args.consumers) * args.consume_protocol.len().max(1);
        generator.truncate(threads.min(consumers.max(args.publishers.into())));
        Ok(Self { generator, broker })
    }

    /// Whether a spinning generator would take time from the broker.
    pub fn overlaps(&self) -> bool {
        self.generator.iter().any(|cpu| self.broker.contains(cpu))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(line: &str, allowed: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let placement = Placement::new(&RunArgs::parse(line), allowed).unwrap();
        (placement.broker, placement.generator)
    }

    #[test]
    fn broker_and_generator_share_a_cpu_only_if_they_must() {
        assert_eq!(place("--consumers 9", &[0, 1, 2, 3]), (vec![0, 1], vec![2, 3]));
        assert_eq!(place("--cpus 0", &[0, 1, 2]), (vec![1, 2], vec![0]));
        assert_eq!(place("--broker-cpus 1", &[0, 1]), (vec![1], vec![0]));
        assert_eq!(place("", &[5]), (vec![5], vec![5]));
    }
}
