//! Ids, names, sizes, endpoints and text, by example and by seeded property.

use proptest::prelude::*;
use yarn_sysfs_client::{AppId, ApplicationId, AttemptId, ByteSize, ContainerId, Endpoint, text};

#[test]
fn ids_read_and_print_as_hadoop_spells_them() {
    let text = "container_e03_1503963985568_0002_01_000005";
    let id: ContainerId = text.parse().unwrap();
    assert_eq!((id.epoch, id.attempt.attempt, id.sequence), (3, 1, 5));
    assert_eq!(id.to_string(), text);
    assert_eq!(id.attempt.to_string(), "appattempt_1503963985568_0002_000001");
    assert_eq!(id.application().to_string(), "application_1503963985568_0002");
    for bad in [
        "application_1",
        "application_1_+2",
        "application_1_2_3",
        "application_1_4294967296",
        "",
    ] {
        assert!(bad.parse::<ApplicationId>().is_err(), "{bad}");
    }
}

#[test]
fn sizes_read_as_people_type_them() {
    for text in ["512m", "512M", "512MiB", " 512 MB ", "512Mi", "0.5g", "536870912"] {
        assert_eq!(text.parse(), Ok(ByteSize(512 << 20)), "{text}");
    }
    for bad in ["", "m", "-1", "1.5", "1,5G", "1..5G", "5 apples", "99999999p"] {
        assert!(bad.parse::<ByteSize>().is_err(), "{bad}");
    }
}

#[test]
fn an_endpoint_needs_a_port_and_brackets_around_ipv6() {
    assert_eq!(
        "[::1]:80".parse(),
        Ok(Endpoint {
            host: "::1".into(),
            port: 80
        })
    );
    for bad in [
        "::1:80",
        "node",
        "node:0",
        "node:65536",
        ":80",
        "a b:80",
        "[::1:80",
    ] {
        assert!(bad.parse::<Endpoint>().is_err(), "{bad}");
    }
}

proptest! {
    #[test]
    fn every_id_reads_back(cluster_timestamp: u64, numbers: [u32; 2], epoch in 0..200u32, sequence: u64) {
        let application = ApplicationId { cluster_timestamp, sequence: numbers[0] };
        let attempt = AttemptId { application, attempt: numbers[1] };
        let container = ContainerId { attempt, epoch, sequence };
        prop_assert_eq!(attempt.to_string().parse(), Ok(attempt));
        prop_assert_eq!(container.to_string().parse(), Ok(container));
        prop_assert_eq!(application.to_string().parse::<AppId>().map(|id| id.yarn()), Ok(Some(application)));
    }

    #[test]
    fn an_id_that_is_accepted_keeps_its_meaning(text in "container(_[e+-]?[0-9]{0,21}){3,6}") {
        if let Ok(id) = text.parse::<ContainerId>() {
            prop_assert!(!text.contains(['+', '-']));
            prop_assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn a_name_that_is_accepted_is_one_plain_path_component(text in "[a0./ \n\0é_-]{0,5}|\\PC{0,70}") {
        if let Ok(id) = text.parse::<AppId>() {
            let name = id.as_str();
            prop_assert!(!name.is_empty() && !name.starts_with(['.', '-']));
            prop_assert!(name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/'));
        }
    }

    #[test]
    fn a_size_that_is_accepted_reads_back(text in "[0-9.]{0,42} ?[kKmgtpxé]?i?[bB]?") {
        if let Ok(size) = text.parse::<ByteSize>() {
            prop_assert_eq!(size.to_string().parse(), Ok(size));
        }
    }

    #[test]
    fn an_endpoint_that_is_accepted_is_one_word(text in "\\[?[a-f0-9:.%\n ]{0,12}\\]?:[0-9]{0,6}") {
        if let Ok(endpoint) = text.parse::<Endpoint>() {
            prop_assert!(!endpoint.to_string().contains(char::is_whitespace));
            prop_assert_eq!(endpoint.to_string().parse(), Ok(endpoint));
        }
    }

    #[test]
    fn utf16_needs_its_mark(plain in "[ -~]\\PC{0,40}", has_mark: bool, is_little: bool) {
        let units = has_mark.then_some(0xFEFF).into_iter().chain(plain.encode_utf16());
        let bytes: Vec<u8> = units.flat_map(if is_little { u16::to_le_bytes } else { u16::to_be_bytes }).collect();
        if has_mark {
            prop_assert_eq!(text::decode(&bytes), Ok(plain.into()));
        } else {
            prop_assert!(text::decode(&bytes).unwrap_err().cause.contains("without a byte order mark"));
        }
    }

    #[test]
    fn bytes_that_are_refused_have_a_place(bytes: Vec<u8>) {
        if let Err(error) = text::decode(&bytes) {
            prop_assert!(error.line + error.column - 2 <= bytes.len());
        }
    }
}
