//! Our own export, which needs only to be pointed at the right namespace.

use anyhow::{Result, bail, ensure};

use super::{Problems, Translation};
use crate::api::definitions::{Definitions, VERSION};

pub fn translate(definitions: Definitions, only: Option<&str>) -> Result<Translation> {
    let Definitions { version, mut namespaces } = definitions;
    ensure!(version == VERSION, "it has version {version}, and this program reads {VERSION}");
    let mut problems = Problems::default();
    match (only, &mut namespaces[..]) {
        (None, _) => {}
        (Some(name), [sole]) if sole.name != name => {
            if sole.server_names.take().is_some_and(|names| !names.is_empty()) {
                let what = format_args!("server names of namespace {:?}", sole.name);
                problems.skip(what, "no two namespaces share one");
            }
            sole.name = name.into();
        }
        (Some(name), _) => {
            namespaces.retain(|it| it.name == name);
            if namespaces.is_empty() {
                bail!("it has no namespace {name:?}, nor just one to take for that");
            }
        }
    }
    Ok(Translation { namespaces, problems, is_foreign: false })
}
