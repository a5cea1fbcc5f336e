//! Which member each container is. Only the few containers of this node are ever looked up, so it is plain text.

/// A line for each container: its id, component, index, instance and ip.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Identities(String);

impl Identities {
    /// None of the words holds white space.
    pub(crate) fn add(&mut self, container: &str, words: [&str; 4]) {
        self.0.extend(["\n", container]);
        words.iter().for_each(|word| self.0.extend([" ", word]));
    }

    /// The first that was added, with spaces between its words.
    pub(crate) fn get(&self, container: &str) -> Option<&str> {
        let start = format!("\n{container} ");
        let at = memchr::memmem::find(self.0.as_bytes(), start.as_bytes())?;
        self.0[at + start.len()..].lines().next()
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.len()
    }
}
