//! The name of this release.

/// The release, with the label that `YARN_SYSFS_BUILD` held at compile time, if any.
pub fn release() -> &'static str {
    static RELEASE: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| match option_env!("YARN_SYSFS_BUILD") {
            Some(build) => format!("{}+{build}", env!("CARGO_PKG_VERSION")),
            None => env!("CARGO_PKG_VERSION").to_owned(),
        });
    &RELEASE
}
