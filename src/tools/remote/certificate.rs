//! The checks of a server's certificate in which libpq differs from rustls.

use std::net::IpAddr;
use std::time::Duration;
use tokio_rustls::rustls::pki_types::UnixTime;
use x509_cert::Certificate;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

pub fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate().validity();
    (validity.not_before.to_unix_duration()..=validity.not_after.to_unix_duration())
        .contains(&Duration::from_secs(now.as_secs()))
}

/// The names that count for `host`. The common name does, unless there is another of its kind.
pub fn names_for(certificate: &Certificate, host: &str) -> Vec<String> {
    let signed = certificate.tbs_certificate();
    let alternatives = signed.get_extension::<SubjectAltName>().ok().flatten();
    let is_address = host.parse::<IpAddr>().is_ok();
    let (mut names, mut has_own_kind) = (Vec::new(), false);
    for name in alternatives.into_iter().flat_map(|(_, names)| names.0) {
        match name {
            GeneralName::DnsName(name) => {
                has_own_kind |= !is_address;
                names.push(name.to_string());
            }
            GeneralName::IpAddress(bytes) => {
                has_own_kind |= is_address;
                let v4 = <[u8; 4]>::try_from(bytes.as_bytes()).map(IpAddr::from);
                let address = v4.or(<[u8; 16]>::try_from(bytes.as_bytes()).map(IpAddr::from));
                names.extend(address.map(|address| address.to_string()));
            }
            _ => {}
        }
    }
    let common_name = signed.subject().common_name().ok().flatten().filter(|_| !has_own_kind);
    names.extend(common_name.map(String::from));
    names
}

/// A `*` stands for the first label, and only that.
pub fn name_fits(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => name.eq_ignore_ascii_case(host),
    }
}
