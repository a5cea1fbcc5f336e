//! The difference between two versions of some bytes: zstd, with the older one as its prefix. It blocks.

use anyhow::{Context, Result, anyhow, ensure};
use zstd_safe::{CCtx, CParameter, DCtx, ErrorCode};

/// zstd's smallest window, and the largest that a decoder takes by default.
const WINDOW_LOGS: (u32, u32) = (10, 27);

fn failure(code: ErrorCode) -> anyhow::Error {
    anyhow!(zstd_safe::get_error_name(code))
}

/// With an empty `base`, this only compresses.
pub(super) fn make(base: &[u8], target: &[u8]) -> Result<Vec<u8>> {
    let window_log = (base.len() + target.len())
        .next_power_of_two()
        .ilog2()
        .clamp(WINDOW_LOGS.0, WINDOW_LOGS.1);
    let mut context = CCtx::try_create().context("there is no memory for zstd")?;
    for parameter in [
        CParameter::CompressionLevel(1),
        CParameter::WindowLog(window_log),
        // A fast level alone finds the nearest entry that looks alike, and not the same entry in the base.
        CParameter::EnableLongDistanceMatching(!base.is_empty()),
    ] {
        context.set_parameter(parameter).map_err(failure)?;
    }
    context.ref_prefix(base).map_err(failure)?;
    let mut delta = Vec::with_capacity(zstd_safe::compress_bound(target.len()));
    context.compress2(&mut delta, target).map_err(failure)?;
    delta.shrink_to_fit();
    Ok(delta)
}

pub(super) fn unpacked_size(delta: &[u8]) -> Result<u64> {
    zstd_safe::get_frame_content_size(delta)
        .ok()
        .flatten()
        .context("it is not a delta")
}

/// It never takes more than `limit` bytes. A wrong `base` gives wrong bytes, so check their digest.
pub(super) fn apply(base: &[u8], delta: &[u8], limit: usize) -> Result<Vec<u8>> {
    let size = unpacked_size(delta)?;
    ensure!(
        size <= limit as u64,
        "it unpacks to {size} bytes, and the limit is {limit}"
    );
    let mut context = DCtx::try_create().context("there is no memory for zstd")?;
    context.ref_prefix(base).map_err(failure)?;
    let mut target = Vec::with_capacity(size as usize);
    context.decompress(&mut target, delta).map_err(failure)?;
    Ok(target)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn document(changed: usize, hostname: &str) -> Vec<u8> {
        let container = |index| {
            let hostname = if index == changed { hostname } else { "web" };
            format!(
                r#"{{"id":"container_1_0007_01_{index:06}","hostname":"{hostname}-{index}","state":"READY"}},"#
            )
        };
        (0..15_000).map(container).collect::<String>().into_bytes()
    }

    #[test]
    fn one_change_in_a_large_document_is_small_wherever_it_is() {
        let base = document(0, "web");
        for changed in [0, 7_000, 14_999] {
            let target = document(changed, "a-longer-name");
            let delta = make(&base, &target).unwrap();
            assert!(delta.len() < target.len() / 1000, "{}", delta.len());
            assert!(apply(&base, &delta, target.len()).unwrap() == target);
        }
    }

    #[test]
    fn a_delta_cannot_unpack_past_the_limit() {
        let bomb = make(&[], &vec![0; 1 << 20]).unwrap();
        assert!(
            apply(&[], &bomb, (1 << 20) - 1)
                .unwrap_err()
                .to_string()
                .contains("the limit")
        );
        let behind_a_small_frame = [make(&[], b"small").unwrap(), bomb].concat();
        assert!(apply(&[], &behind_a_small_frame, 100).is_err());
    }

    proptest! {
        #[test]
        fn it_round_trips_and_damage_stays_within_the_limit(base: Vec<u8>, more: Vec<u8>, at: prop::sample::Index, byte: u8) {
            let target = [&base[base.len() / 2..], &more].concat();
            let mut delta = make(&base, &target).unwrap();
            prop_assert_eq!(&apply(&base, &delta, target.len()).unwrap(), &target);
            *at.get_mut(&mut delta) = byte;
            prop_assert!(apply(&base, &delta, target.len()).unwrap_or_default().len() <= target.len());
        }
    }
}
