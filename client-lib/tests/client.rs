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

#[test]
fn a_safe_post_outlasts_a_closed_socket_and_a_signal_is_never_repeated() {
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join(SOCKET_NAME);
    let first = UnixListener::bind(&socket).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            drop(first.accept().unwrap());
            let cut_off = first.accept().unwrap();
            drop((first, cut_off));
            std::fs::remove_file(&socket).unwrap();
            let stream = UnixListener::bind(&socket).unwrap().accept().unwrap().0;
            let request = BufReader::new(&stream).lines().next().unwrap().unwrap();
            assert!(request.contains("/stop"), "{request}");
            write!(&stream, "HTTP/1.1 200 X\r\ncontent-length: 2\r\n\r\n{{}}").unwrap();
        });
        let client = Client::new(dir.path());
        assert!(matches!(
            client.signal_container("a", 1),
            Err(ClientError::Io { .. })
        ));
        client.stop_container("a", None).unwrap();
    });
}

#[test]
fn a_daemon_that_accepts_nothing_is_given_up_even_when_its_backlog_is_full() {
    let dir = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(dir.path().join(SOCKET_NAME)).unwrap();
    rustix::net::listen(&listener, 0).unwrap();
    let client = Client::new(dir.path()).with_timeout(std::time::Duration::from_millis(20));
    for _ in 0..3 {
        let Err(ClientError::Io { source, .. }) = client.status() else {
            panic!("nobody answers");
        };
        assert_eq!(source.kind(), std::io::ErrorKind::TimedOut);
    }
}
