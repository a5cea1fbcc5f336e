//! Puts a roll's nodes into batches. Pure.

use std::collections::BTreeSet;

use crate::nodes::Node;

/// One node alone, and then up to `size` of one rack at a time. Those that an earlier run has `begun` come first.
pub(super) fn batches(mut nodes: Vec<Node>, begun: &BTreeSet<String>, size: usize) -> Vec<Vec<Node>> {
    let place = |node: &Node| (!begun.contains(&node.host), node.rack.clone());
    nodes.sort_by_key(|node| (place(node), node.host.clone()));
    let Some((first, rest)) = nodes.split_first() else {
        return Vec::new();
    };
    let rest = rest
        .chunk_by(|a, b| place(a) == place(b))
        .flat_map(|rack| rack.chunks(size));
    [std::slice::from_ref(first)]
        .into_iter()
        .chain(rest)
        .map(<[Node]>::to_vec)
        .collect()
}
