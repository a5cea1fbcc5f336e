//! Checks the encoding, size and depth of a service document.

use std::borrow::Cow;

use bytes::Bytes;
use yarn_sysfs_client::{ByteSize, text};

use crate::error::NodeError;
use crate::limits::NodeLimits;
use crate::membership::Membership;
use crate::table::Table;

/// The document as plain UTF-8, if its size and depth are within the limits.
pub fn admit(body: Bytes, limits: &NodeLimits) -> Result<Bytes, NodeError> {
    let document = match text::decode(&body).map_err(|error| NodeError::InvalidDocument(error.to_string()))? {
        Cow::Borrowed(text) => body.slice(body.len() - text.len()..),
        Cow::Owned(text) => text.into(),
    };
    if document.len() as u64 > limits.document_size.0 {
        let subject = format!("the document of {:#}", ByteSize(document.len() as u64));
        return Err(limits.exceeded(subject, limits.document_size, "document_size"));
    }
    if is_deeper_than(&document, limits.document_depth) {
        let limit = format!("{} levels", limits.document_depth);
        return Err(NodeError::limit(
            "the document's nesting",
            limit,
            "document_depth",
        ));
    }
    Ok(document)
}

/// What a daemon with default limits would make of a document.
pub fn check_document(body: Bytes) -> Result<Membership, NodeError> {
    let limits = NodeLimits::default();
    Membership::of(&admit(body, &limits)?, &Table::default(), &limits)
}

pub fn is_deeper_than(document: &[u8], limit: usize) -> bool {
    let (mut depth, mut at) = (0usize, 0);
    while let Some(&byte) = document.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => {
                while let Some(found) = document
                    .get(at..)
                    .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
                {
                    at += found + 1;
                    if document[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
    }
    false
}
