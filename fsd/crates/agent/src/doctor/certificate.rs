//! The cure for each way in which a server's certificate is refused. Java accepts many of them.

use rustls::CertificateError::{self, *};

const WITH_A_NAME: &str = "issue it again with a subjectAltName for the host (keytool: -ext SAN=dns:HOST)";

pub(super) fn advice(error: &CertificateError) -> String {
    match error {
        UnknownIssuer => "set ca_file in [yarn] to the CA that signed the server's certificate, and have the \
                          server send any intermediate one"
            .into(),
        NotValidForNameContext { presented, .. } if presented.is_empty() => {
            format!("the certificate names the host only in its CN, which only Java accepts: {WITH_A_NAME}")
        }
        NotValidForName | NotValidForNameContext { .. } => {
            format!("name the server in the site files as its certificate names it, or {WITH_A_NAME}")
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "renew the certificate, or correct this machine's clock".into()
        }
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "issue the certificate again with serverAuth in its extendedKeyUsage".into()
        }
        BadSignature
        | UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "issue the certificate again with SHA-256 or stronger, and a key that is RSA of 2048 bits or more, \
             P-256 or P-384. Or it was signed by another CA of the same name"
                .into()
        }
        _ => format!("a server's certificate must be X.509 version 3 and say CA:FALSE: {WITH_A_NAME}"),
    }
}
