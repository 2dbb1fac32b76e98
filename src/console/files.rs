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
pub static ASSETS: &[File] = &[
    embed!("address.js"),
    embed!("api.js"),
    embed!("dom.js"),
    embed!("flow/graph.js"),
    embed!("flow/picture.js"),
    embed!("flow/survey.js"),
    embed!("format.js"),
    embed!("gate.js"),
    embed!("icon.svg"),
    embed!("main.js"),
    embed!("metrics/percentile.js"),
    embed!("metrics/pulse.js"),
    embed!("metrics/rates.js"),
    embed!("parts/basics.js"),
    embed!("parts/chart.js"),
    embed!("parts/dialog.js"),
    embed!("parts/form.js"),
    embed!("parts/icons.js"),
    embed!("parts/message.js"),
    embed!("parts/paged.js"),
    embed!("parts/payload.js"),
    embed!("parts/table.js"),
    embed!("parts/toast.js"),
    embed!("poller.js"),
    embed!("shell.js"),
    embed!("sidebar.js"),
    embed!("styles/content.css"),
    embed!("styles/controls.css"),
    embed!("styles/figures.css"),
    embed!("styles/shell.css"),
    embed!("styles/theme.css"),
    embed!("theme.js"),
    embed!("views/connections.js"),
    embed!("views/destination.js"),
    embed!("views/drops.js"),
    embed!("views/exchanges.js"),
    embed!("views/explain.js"),
    embed!("views/flow.js"),
    embed!("views/groups.js"),
    embed!("views/index.js"),
    embed!("views/namespaces.js"),
    embed!("views/overview.js"),
    embed!("views/publish.js"),
    embed!("views/queue-actions.js"),
    embed!("views/queue-browser.js"),
    embed!("views/queues.js"),
    embed!("views/retained.js"),
    embed!("views/sessions.js"),
    embed!("views/stream-browser.js"),
    embed!("views/streams.js"),
    embed!("views/subscriptions.js"),
    embed!("views/users.js"),
];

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
