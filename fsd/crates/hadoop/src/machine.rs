//! This machine's name, as Hadoop's principals and certificates have it.

use dns_lookup::{AddrInfoHints, getaddrinfo};

/// The fully qualified name, in lower case. Where the host name has no domain, this asks the resolver.
pub(crate) fn full_name() -> String {
    let name = nix::unistd::gethostname()
        .expect("a host name fits its buffer")
        .to_string_lossy()
        .to_lowercase();
    if name.contains('.') {
        return name;
    }
    let hints = AddrInfoHints {
        flags: libc::AI_CANONNAME,
        ..AddrInfoHints::default()
    };
    let answers = getaddrinfo(Some(&name), None, Some(hints))
        .into_iter()
        .flatten()
        .flatten();
    // Java, too, keeps the short name when the resolver knows no other.
    answers
        .filter_map(|answer| answer.canonname)
        .next()
        .map_or(name, |full| full.to_lowercase())
}
