//! Names that become paths in the tree, and so cannot be built invalid.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use crate::ids::{ApplicationId, ParseError, serde_as_text};

macro_rules! path_safe_name {
    ($(#[$doc:meta])* $name:ident, $leads:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let name = text.trim();
                let leads: fn(char) -> bool = $leads;
                let valid = name.len() <= 63
                    && name.starts_with(leads)
                    && name.chars().all(|c| leads(c) || matches!(c, '.' | '_' | '-'));
                if valid { Ok(Self(name.to_owned())) } else { Err(ParseError::new(text, $expected)) }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        serde_as_text!($name);
    };
}

path_safe_name!(
    /// An application on this node: a YARN application id, or a plain name for use without YARN.
    AppId,
    |c| c.is_ascii_lowercase() || c.is_ascii_digit(),
    "an application id: use a YARN id, or 1 to 63 of a-z, 0-9, '.', '_' and '-' that start with a letter or digit"
);

path_safe_name!(
    /// The name of an address; `am` is the ApplicationMaster.
    AddressName,
    |c| c.is_ascii_alphanumeric(),
    "an address name: use 1 to 63 of A-Z, a-z, 0-9, '.', '_' and '-' that start with a letter or digit"
);

impl AppId {
    /// The YARN id, when this is one exactly as YARN prints it.
    pub fn yarn(&self) -> Option<ApplicationId> {
        self.0
            .parse()
            .ok()
            .filter(|id: &ApplicationId| id.to_string() == self.0)
    }
}

impl From<ApplicationId> for AppId {
    fn from(id: ApplicationId) -> Self {
        Self(id.to_string())
    }
}
