//! What can be wrong with a site file, and where.

use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;

/// A directory with none of these is taken for a mistake.
pub(super) const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];

/// Where something was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: PathBuf,
    pub line: u32,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// Each message is complete: it holds the file, the line where there is one, and the cause.
#[derive(Debug, thiserror::Error)]
pub enum ConfError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} holds none of {}; name Hadoop's etc/hadoop directory", dir.display(), SITE_FILES.join(", "))]
    NoSiteFiles { dir: PathBuf },
    #[error("{place}: {cause}")]
    Invalid { place: Place, cause: String },
    #[error("the Hadoop configuration lacks {key}: {why}")]
    Missing { key: String, why: String },
}
