//! The client against servers of other releases, which a scripted socket stands in for.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use yarn_sysfs_client::wire::Status;
use yarn_sysfs_client::{Client, ClientError, SOCKET_NAME};

/// Asks for the status. Each connection gets the next reply; `None` cuts it off.
fn status_from(replies: &[Option<(u16, &str)>]) -> Result<Status, ClientError> {
    let dir = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(dir.path().join(SOCKET_NAME)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for reply in replies {
                let stream = listener.accept().unwrap().0;
                BufReader::new(&stream)
                    .lines()
                    .find(|line| line.as_ref().unwrap().is_empty());
                if let Some((status, body)) = reply {
                    write!(
                        &stream,
                        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
                        body.len()
                    )
                    .unwrap();
                }
            }
        });
        Client::new(dir.path()).status()
    })
}

#[test]
fn an_unsupported_operation_is_a_type_with_the_servers_release() {
    let body = r#"{"code": "unsupported_operation", "message": "no", "release": "0.0.9"}"#;
    let error = status_from(&[Some((404, body))]).unwrap_err();
    assert!(
        matches!(&error, ClientError::Unsupported { release, .. } if release == "0.0.9"),
        "{error:?}"
    );
}

#[test]
fn an_unknown_error_code_passes_through() {
    let error = status_from(&[Some((
        418,
        r#"{"code": "too_hot", "message": "wait", "retry": 3}"#,
    ))])
    .unwrap_err();
    assert_eq!(
        (error.code(), error.to_string().as_str()),
        (Some("too_hot"), "wait")
    );
}

#[test]
fn a_call_that_a_crash_cuts_off_is_repeated_and_unknown_fields_are_ignored() {
    let status = status_from(&[None, None, Some((200, r#"{"release": "9.0.0", "later": []}"#))]).unwrap();
    assert_eq!(status.release, "9.0.0");
}

#[test]
fn no_daemon_is_its_own_error() {
    let error = Client::new(tempfile::tempdir().unwrap().path())
        .status()
        .unwrap_err();
    assert!(matches!(error, ClientError::NotRunning { .. }));
}
