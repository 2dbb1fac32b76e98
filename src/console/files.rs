//! The files of `assets/`, as the binary holds them.

/// One file.
#[derive(Debug)]
pub struct File {
    /// Within `assets/`.
    pub path: &'static str,
    pub text: &'static str,
}

macro_rules! embed {
    ($path:literal) => {
        File { path: $path, text: include_str!(concat!("assets/", $path)) }
    };
}

pub static PAGE: File = embed!("index.html");

/// What the page loads.
pub static ASSETS: &[File] = &[embed!("icon.svg")];

impl File {
    pub fn content_type(&self) -> &'static str {
        match self.path.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => unreachable!("{} has no known extension", self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    use super::*;

    fn files_in(path: PathBuf) -> Vec<PathBuf> {
        match path.read_dir() {
            Ok(entries) => entries.flat_map(|entry| files_in(entry.unwrap().path())).collect(),
            Err(_) => vec![path],
        }
    }

    #[test]
    fn every_file_in_the_directory_is_embedded() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/console/assets");
        let embedded: BTreeSet<_> =
            ASSETS.iter().chain([&PAGE]).map(|file| root.join(file.path)).collect();
        assert_eq!(embedded, files_in(root).into_iter().collect());
    }
}
