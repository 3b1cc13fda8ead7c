//! Tells public addresses from private ones, so that a public page cannot lead us into a private network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// Names that the public DNS never answers for.
const LOCAL_DOMAINS: [&str; 5] = ["localhost", "localdomain", "local", "internal", "home.arpa"];

pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => embedded_v4(address).map_or_else(|| is_global_unicast(address), is_public_v4),
    }
}

/// Whether a URL's host looks public, without a DNS look-up.
pub fn seems_public(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => is_public(address.into()),
        Some(Host::Ipv6(address)) => is_public(address.into()),
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            let is_within = |domain| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
            name.contains('.') && !LOCAL_DOMAINS.into_iter().any(is_within)
        }
        None => false,
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // The ranges are "this network", carrier-grade NAT, protocol assignments, and multicast and above.
    let is_special =
        matches!(address.octets(), [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [224..=255, ..]);
    !(is_special || address.is_private() || address.is_loopback() || address.is_link_local())
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low))),
        _ => None,
    }
}

/// Loopback, unique local, link-local and multicast addresses all lie outside 2000::/3.
fn is_global_unicast(address: Ipv6Addr) -> bool {
    matches!(address.segments(), [0x2000..0x4000, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_ranges_are_private_in_both_ip_versions() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.0 100.127.255.255 127.0.0.2 169.254.1.1 172.16.0.1 \
            172.31.9.9 192.168.0.1 224.0.0.1 255.255.255.255 :: ::1 fc00::1 fd12::1 fe80::1 ff02::1 \
            ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::192.168.0.1 2002:a00:1::";
        let public = "100.63.255.255 100.128.0.0 172.32.0.1 203.0.113.7 2001:db8::1 ::ffff:203.0.113.7 \
            64:ff9b::203.0.113.7";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn local_names_and_loopback_in_any_notation_are_private() {
        let private =
            "localhost LOCALHOST. a.localhost printer.local db.internal intranet 2130706433 0x7f.1 [::1]";
        for (hosts, expected) in [(private, false), ("example.com localhost.example.com a.notlocal", true)] {
            for host in hosts.split_whitespace() {
                assert_eq!(seems_public(&format!("http://{host}/").parse().unwrap()), expected, "{host}");
            }
        }
    }
}
