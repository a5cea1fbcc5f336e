//! Sizes as people type them.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::ids::ParseError;

/// A number of bytes, read from `1048576`, `512m`, `512MiB` or `1.5 GB`.
///
/// Every unit is a power of 1024, as in Docker and Hadoop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(transparent)]
pub struct ByteSize(pub u64);

const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

fn parse(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let unit = unit.trim_start();
    let power = match unit.as_bytes() {
        [] | b"b" => 0,
        [prefix] | [prefix, b'b' | b'i'] | [prefix, b'i', b'b'] => {
            1 + b"kmgtp".iter().position(|p| p == prefix)?
        }
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}")
        .parse::<u128>()
        .ok()?
        .checked_mul(1 << (10 * power))?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    // Half a byte is more likely a forgotten unit than a size.
    if power == 0 && scaled % divisor != 0 {
        return None;
    }
    (scaled / divisor).try_into().ok()
}

impl FromStr for ByteSize {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text)
            .map(Self)
            .ok_or_else(|| ParseError::new(text, "a size, such as 512M, 512MiB or 2 GB"))
    }
}

/// Exact, in the largest unit that divides it; `{:#}` rounds to one decimal place instead.
impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = if f.alternate() {
            self.0.max(1).ilog2()
        } else {
            self.0.trailing_zeros() % 64
        };
        let power = (bits as usize / 10).min(UNITS.len() - 1);
        let scale = 1u64 << (10 * power);
        if self.0.is_multiple_of(scale) {
            f.pad(&format!("{} {}", self.0 / scale, UNITS[power]))
        } else {
            f.pad(&format!("{:.1} {}", self.0 as f64 / scale as f64, UNITS[power]))
        }
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrText;

        impl Visitor<'_> for NumberOrText {
            type Value = ByteSize;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number of bytes, or a size such as \"512MiB\"")
            }

            fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<ByteSize, E> {
                Ok(ByteSize(bytes))
            }

            fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<ByteSize, E> {
                self.visit_str(&bytes.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<ByteSize, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(NumberOrText)
    }
}
