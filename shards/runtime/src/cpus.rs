//! Which CPUs a thread may run on.

use std::io;

use crate::sys::{check, context};

/// The CPUs that the calling thread may run on, in ascending order. Ask before pinning it.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let cores = core_affinity::get_core_ids()
        .ok_or_else(|| context(io::Error::last_os_error(), "cannot read the CPU affinity"))?;
    Ok(cores.into_iter().map(|core| core.id).collect())
}

/// Confines the calling thread, and the threads it starts from now on, to `cpus`.
pub fn pin_current_thread(cpus: &[usize]) -> io::Result<()> {
    // SAFETY: the set is an array of integers, and all zeros is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for &cpu in cpus {
        if cpu >= libc::CPU_SETSIZE as usize {
            return Err(invalid(format!("cannot pin a thread to CPU {cpu}: no such CPU")));
        }
        // SAFETY: `cpu` lies within the set.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    // SAFETY: the pointer and the size describe `set`.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&set), &set) })
        .map(drop)
        .map_err(|error| context(error, format_args!("cannot pin a thread to CPUs {cpus:?}")))
}

/// Parses a list such as `0,2-5`, keeping its order. Every CPU must be in `allowed`, and listed once.
pub fn parse_cpus(list: &str, allowed: &[usize]) -> io::Result<Vec<usize>> {
    let mut cpus = Vec::new();
    for part in list.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = match (first.trim().parse::<usize>(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => first..=last,
            _ => {
                return Err(invalid(format!(
                    "{part:?} is not a CPU or a range of CPUs; write a list such as 0,2-5"
                )));
            }
        };
        for cpu in range {
            if !allowed.contains(&cpu) {
                return Err(invalid(format!(
                    "CPU {cpu} is not available to this process; choose from {allowed:?}"
                )));
            }
            if cpus.contains(&cpu) {
                return Err(invalid(format!("CPU {cpu} is listed twice")));
            }
            cpus.push(cpu);
        }
    }
    Ok(cpus)
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
