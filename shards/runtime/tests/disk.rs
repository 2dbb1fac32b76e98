//! Direct I/O and tasks, on real files.

use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use trifurca_runtime::{BLOCK_BYTES, Disk, Executor, Pacer, Sockets, Tasks, spawn};

fn with_executor(test: impl FnOnce(Executor, Disk, &Path) + Send + 'static) {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let thread = spawn("disk", None, move |executor| test(executor, Disk::new(), dir.path()));
    thread.unwrap().join().unwrap();
}

async fn put(disk: &Disk, path: &Path, data: &[u8]) {
    disk.create(path).await.unwrap();
    let padded_len = data.len().next_multiple_of(BLOCK_BYTES);
    disk.write(path, 0, &data.to_vec().into(), padded_len, true).await.unwrap();
}

#[test]
fn writes_are_padded_and_reads_stop_at_the_end() {
    with_executor(|executor, disk, dir| {
        let path = dir.join("a/b/file");
        let mut data = (1..=251).collect::<Vec<u8>>().repeat(40_000);
        executor.block_on(put(&disk, &path, &data));
        executor.block_on(disk.sync(&path)).unwrap();
        data.resize(data.len().next_multiple_of(BLOCK_BYTES), 0);
        let read =
            |offset: usize, len| executor.block_on(disk.read(&path, offset as u64, len)).unwrap();
        assert!(read(0, usize::MAX) == data);
        assert_eq!(read(4090, 10), data[4090..4100]);
        assert_eq!(read(data.len() - 5, 100), [0; 5]);
        assert_eq!(read(data.len() + 5, 100), []);
        std::fs::write(dir.join("odd"), b"abc").unwrap();
        assert_eq!(executor.block_on(disk.read(&dir.join("odd"), 1, 100)).unwrap(), b"bc");
    });
}

#[test]
fn renames_and_removals_reach_files_that_are_open() {
    with_executor(|executor, disk, dir| {
        executor.block_on(async {
            let (old, new) = (dir.join("lane/old"), dir.join("lane/new"));
            put(&disk, &old, b"old").await;
            put(&disk, &new, b"new").await;
            disk.rename(&new, &old).await.unwrap();
            assert_eq!(disk.read(&old, 0, 3).await.unwrap(), b"new");
            assert_eq!(disk.read(&new, 0, 3).await.unwrap_err().kind(), ErrorKind::NotFound);
            assert_eq!(disk.list(dir).await.unwrap(), [("lane".to_owned(), 0)]);
            assert_eq!(disk.list(&dir.join("lane")).await.unwrap(), [("old".to_owned(), 4096)]);
            for _ in 0..2 {
                disk.remove(&dir.join("lane")).await.unwrap();
            }
            assert_eq!(disk.read(&old, 0, 3).await.unwrap_err().kind(), ErrorKind::NotFound);
            assert_eq!(disk.list(&dir.join("lane")).await.unwrap(), []);
        });
    });
}

/// Else the close would free its blocks, in the thread that must not wait.
#[test]
fn a_file_is_closed_before_it_is_removed() {
    with_executor(|executor, disk, dir| {
        for _ in 0..20 {
            executor.block_on(put(&disk, &dir.join("file"), b"data"));
            let watcher = inotify::init(CreateFlags::NONBLOCK).unwrap();
            inotify::add_watch(&watcher, dir, WatchFlags::CLOSE_WRITE | WatchFlags::DELETE)
                .unwrap();
            executor.block_on(disk.remove(&dir.join("file"))).unwrap();
            let mut buffer = [MaybeUninit::uninit(); 1024];
            let mut events = inotify::Reader::new(&watcher, &mut buffer);
            assert_eq!(events.next().unwrap().events(), ReadFlags::CLOSE_WRITE);
            assert_eq!(events.next().unwrap().events(), ReadFlags::DELETE);
        }
    });
}

#[test]
fn errors_name_the_operation_and_the_path() {
    with_executor(|executor, disk, dir| {
        for (offset, kind) in [(0, ErrorKind::NotFound), (1, ErrorKind::InvalidInput)] {
            let error = executor
                .block_on(disk.write(&dir.join("absent"), offset, &"x".into(), BLOCK_BYTES, false))
                .unwrap_err();
            assert_eq!(error.kind(), kind);
            assert!(
                error.to_string().starts_with(&format!("cannot write {:?}", dir.join("absent")))
            );
        }
    });
}

#[test]
fn tasks_on_more_files_than_stay_open_finish_whether_the_loop_is_idle_or_busy() {
    const FILES: u8 = 200;
    let patience = Duration::from_secs(120);
    for (spin, worked) in [(Duration::ZERO, false), (patience, false), (Duration::ZERO, true)] {
        with_executor(move |executor, disk, dir| {
            executor.block_on(async {
                let (mut sockets, mut pacer) = (Sockets::new().unwrap(), Pacer::new(spin).unwrap());
                let mut tasks = Tasks::new(&pacer);
                disk.commit_through(&pacer).unwrap();
                for file in 0..FILES {
                    let (disk, path) = (disk.clone(), dir.join(file.to_string()));
                    tasks.spawn(async move { put(&disk, &path, &[file]).await });
                }
                let deadline = Instant::now() + patience;
                while !tasks.is_empty() {
                    pacer.end_turn(worked, Some(deadline), &mut sockets, None).await;
                    assert!(Instant::now() < deadline, "the tasks stalled");
                    while tasks.pop().is_some() {}
                }
                for file in 0..FILES {
                    assert_eq!(disk.read(&dir.join(file.to_string()), 0, 1).await.unwrap(), [file]);
                }
            });
        });
    }
}
