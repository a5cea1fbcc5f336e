//! Checks the Kerberos login, and gives the cure for each way in which it fails.

use std::io::ErrorKind;

use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::kerberos::{KerberosError, LoginReport};

use super::Topic;

/// Kerberos's default `clockskew`, in seconds.
const MAX_CLOCK_SKEW: i64 = 300;
const SET_THE_CLOCKS: &str = "Kerberos allows a clock skew of five minutes: synchronise this machine, \
                              Hadoop's servers and the KDC by NTP (see `timedatectl`)";

pub(super) async fn check(client: &HadoopClient) -> Check {
    let topic = Topic("kerberos");
    match client.kerberos().log_in().await {
        Err(error) => topic.failed(&error, advice(&error)),
        // The library makes up for it, but the NodeManager on this machine does not.
        Ok(LoginReport {
            clock_offset: Some(offset),
            ..
        }) if offset.abs() > MAX_CLOCK_SKEW => topic.failed(
            format!("the KDC's clock is {} this machine's", describe(offset)),
            SET_THE_CLOCKS,
        ),
        Ok(LoginReport {
            principal,
            keytab: Some(keytab),
            ..
        }) => topic.ok(format!("logged in as {principal} from {}", keytab.display())),
        Ok(LoginReport { principal, .. }) => topic.ok(format!(
            "logged in as {principal} with the default credentials of the process"
        )),
    }
}

pub(super) fn advice(error: &KerberosError) -> String {
    use KerberosError::*;
    match error {
        NoLibrary { .. } => "install libgssapi-krb5-2 (Debian) or krb5-libs (RHEL)",
        NoPrincipal => {
            "set principal and keytab in [yarn], or point hadoop_conf at site files that have \
             yarn.nodemanager.principal and yarn.nodemanager.keytab"
        }
        KeytabUnreadable {
            kind: ErrorKind::PermissionDenied,
            ..
        } => {
            "run the daemon as the NodeManager's user, or set keytab and principal in [yarn] to a keytab \
             that the daemon's user may read"
        }
        KeytabUnreadable { .. } | NotAKeytab { .. } => {
            "put the keytab there, or correct keytab in [yarn] or else yarn.nodemanager.keytab"
        }
        NotInKeytab { .. } => {
            "set principal in [yarn] to one that the keytab holds, or export the principal to the keytab"
        }
        UnknownPrincipal { .. } => {
            "create the principal and export its keytab, or correct principal in [yarn]"
        }
        PrincipalDisabled { .. } => "have the KDC's administrator unlock or renew the principal",
        StaleKey { .. } => "export the principal's current key to the keytab; the daemon needs no restart",
        UnknownServer { .. } => {
            "name the server in the site files as its HTTP principal names it, and check rdns and \
             [domain_realm] in krb5.conf"
        }
        ClockSkew => SET_THE_CLOCKS,
        KdcUnreachable { .. } => "start the KDC, open the way to it, or correct kdc in krb5.conf",
        NoRealm { .. } => "give /etc/krb5.conf the cluster's realm and its kdc",
        Rejected {
            clock_offset: Some(offset),
            ..
        } if offset.abs() > MAX_CLOCK_SKEW => {
            return format!(
                "the server's clock is {} this machine's. {SET_THE_CLOCKS}",
                describe(*offset)
            );
        }
        Rejected { .. } => {
            "the server needs the current key of HTTP/HOST, where HOST is the host in that URL, and an \
             auth_to_local rule for the daemon's principal; its log has the details"
        }
        Other { .. } => "try `KRB5_TRACE=/dev/stderr kinit -k -t KEYTAB PRINCIPAL` as the daemon's user",
    }
    .into()
}

fn describe(offset: i64) -> String {
    format!(
        "{} s {}",
        offset.abs(),
        if offset > 0 { "ahead of" } else { "behind" }
    )
}
