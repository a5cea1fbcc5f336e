//! Compares host names as people write them.

/// Case does not count, and a short name matches the full one, either way round.
pub fn is_same_host(one: &str, other: &str) -> bool {
    let is_short_for = |short: &str, full: &str| {
        let is_address = full.parse::<std::net::IpAddr>().is_ok();
        !is_address
            && full
                .split_once('.')
                .is_some_and(|(first, _)| first.eq_ignore_ascii_case(short))
    };
    one.eq_ignore_ascii_case(other) || is_short_for(one, other) || is_short_for(other, one)
}

pub fn is_among(host: &str, names: &[String]) -> bool {
    names.iter().any(|name| is_same_host(name, host))
}
