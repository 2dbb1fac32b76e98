//! The simulated disk keeps what was synced, and can do each thing that a real one may to the rest.

use std::collections::BTreeSet;

use super::*;

fn write(file: &str, byte: u8, sync: bool) -> Operation {
    let data = vec![byte; BLOCK_BYTES].into();
    Operation::Write { file: file.into(), offset: 0, data, padded_len: BLOCK_BYTES, sync }
}

fn read(disk: &mut SimDisk, file: &str) -> Vec<u8> {
    let read = Operation::Read { file: file.into(), offset: 0, len: BLOCK_BYTES };
    disk.run(read).unwrap().into_data()
}

fn names(disk: &SimDisk) -> String {
    disk.files().iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(" ")
}

/// All that `story` can end with, on a disk that has the file `a/old`, full of ones.
fn outcomes<T: Ord>(story: impl Fn(&mut SimDisk) -> T) -> Vec<T> {
    let outcome = |seed| {
        let mut disk = SimDisk::new(seed);
        disk.run(Operation::Create("a/old".into())).unwrap();
        disk.run(write("a/old", 1, true)).unwrap();
        story(&mut disk)
    };
    (0..200).map(outcome).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn what_was_synced_survives_a_power_cut() {
    let found = outcomes(|disk| {
        disk.run(Operation::Rename { from: "a/old".into(), to: "a/new".into() }).unwrap();
        disk.cut_power([]);
        (names(disk), read(disk, "a/new"))
    });
    assert_eq!(found, [("a/new".into(), vec![1; BLOCK_BYTES])]);
}

#[test]
fn unsynced_sectors_are_dropped_torn_and_reordered() {
    let found = outcomes(|disk| {
        disk.run(write("a/old", 2, false)).unwrap();
        disk.cut_power([]);
        read(disk, "a/old")
    });
    assert!(found.contains(&vec![1; BLOCK_BYTES]) && found.contains(&vec![2; BLOCK_BYTES]));
    assert!(found.iter().any(|bytes| bytes[0] != bytes[511]));
    assert!(found.iter().any(|bytes| bytes[..512] == [1; 512] && bytes[512..1024] == [2; 512]));
}

#[test]
fn a_file_that_a_killed_process_has_created_may_go_in_a_later_power_cut() {
    let found = outcomes(|disk| {
        disk.kill([Operation::Create("b/c/new".into())]);
        let exists = disk.run(write("b/c/new", 2, true)).is_ok();
        disk.cut_power([]);
        (exists, names(disk).contains("new"))
    });
    assert_eq!(found, [(false, false), (true, false), (true, true)]);
}

#[test]
fn creating_a_file_makes_the_directories_of_a_killed_process_durable() {
    let survival = |sabotage| {
        outcomes(|disk| {
            disk.sabotage = sabotage;
            disk.kill([Operation::Create("b/c/first".into())]);
            disk.run(Operation::Create("b/c/second".into())).unwrap();
            disk.cut_power([]);
            names(disk).contains("second")
        })
    };
    assert_eq!(survival(None), [true]);
    assert_eq!(survival(Some(Sabotage::TrustExistingDirectories)), [false, true]);
}

#[test]
fn a_rename_that_was_cut_off_leaves_one_name_and_may_be_undone_later() {
    let found = outcomes(|disk| {
        disk.kill([Operation::Rename { from: "a/old".into(), to: "a/new".into() }]);
        let seen = names(disk);
        disk.cut_power([]);
        format!("{seen}, then {}", names(disk))
    });
    assert_eq!(found, ["a/new, then a/new", "a/new, then a/old", "a/old, then a/old"]);
}

#[test]
fn any_part_of_a_removed_directory_may_come_back() {
    let found = outcomes(|disk| {
        disk.run(Operation::Create("a/other".into())).unwrap();
        disk.run(Operation::Remove("a".into())).unwrap();
        assert_eq!(disk.used_bytes(), 0);
        disk.cut_power([]);
        names(disk)
    });
    assert_eq!(found, ["", "a/old", "a/old a/other", "a/other"]);
}

#[test]
fn after_a_failed_sync_only_writing_again_makes_the_data_durable() {
    let is_durable_after = |remedy: Operation| {
        outcomes(|disk| {
            disk.fail(write("a/old", 2, true), Failure::Sync).unwrap_err();
            let seems_fine = read(disk, "a/old") == [2; BLOCK_BYTES];
            disk.run(remedy.clone()).unwrap();
            disk.cut_power([]);
            !seems_fine || read(disk, "a/old") == [2; BLOCK_BYTES]
        })
    };
    assert_eq!(is_durable_after(Operation::Sync("a/old".into())), [false, true]);
    assert_eq!(is_durable_after(write("a/old", 2, true)), [true]);
}

#[test]
fn a_flipped_bit_reads_wrong_until_it_is_mended_or_written_over() {
    let found = outcomes(|disk| {
        [7, 9].into_iter().for_each(|offset| disk.flip_bits("a/old", offset, 4));
        disk.cut_power([]);
        assert!(disk.mend("a/old", 0..8));
        let damaged = (disk.flipped("a/old"), read(disk, "a/old")[7..10].to_vec());
        disk.run(write("a/old", 1, true)).unwrap();
        (damaged, disk.flipped("a/old"))
    });
    assert_eq!(found, [((vec![9], vec![1, 1, 5]), vec![])]);
}
