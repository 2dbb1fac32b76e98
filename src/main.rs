//! The `trifurca` binary. The rest is a library, so that fuzz targets can link its readers.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    trifurca::run()
}
