//! How far away an address is, and so who may send us there.

use std::net::IpAddr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Loopback,
    Private,
    Public,
}

impl Reach {
    /// None for an address that no discovered node can have. Clouds serve secrets on link-local ones.
    pub fn of(ip: IpAddr) -> Option<Self> {
        match ip.to_canonical() {
            ip if ip.is_loopback() => Some(Self::Loopback),
            ip if ip.is_unspecified() || ip.is_multicast() => None,
            IpAddr::V4(ip) => match ip.octets() {
                [0 | 240.., ..] | [169, 254, ..] => None,
                // Shared address space, as carriers and overlay networks use.
                [100, 64..128, ..] => Some(Self::Private),
                _ if ip.is_private() => Some(Self::Private),
                _ => Some(Self::Public),
            },
            IpAddr::V6(ip) if ip.is_unicast_link_local() => None,
            IpAddr::V6(ip) if ip.is_unique_local() => Some(Self::Private),
            IpAddr::V6(_) => Some(Self::Public),
        }
    }
}

/// Whether a node at `sender` may name `address`. A stranger must not steer us into our own network.
pub fn may_relay(sender: IpAddr, address: IpAddr) -> bool {
    let sender = Reach::of(sender).unwrap_or(Reach::Public);
    Reach::of(address).is_some_and(|address| address >= sender)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_names_nothing_nearer_than_itself() {
        let allows = |sender: &str, address: &str| {
            may_relay(sender.parse().unwrap(), address.parse().unwrap())
        };
        for near in ["127.0.0.1", "::ffff:127.0.0.1", "10.0.0.1", "100.64.0.1", "fd00::1"] {
            assert!(!allows("203.0.113.9", near) && allows("127.0.0.1", near), "{near}");
        }
        for never in ["0.0.0.0", "169.254.0.1", "224.0.0.1", "255.255.255.255", "fe80::1"] {
            assert!(!allows("127.0.0.1", never), "{never}");
        }
        assert!(allows("10.0.0.1", "203.0.113.9") && !allows("10.0.0.1", "127.0.0.1"));
    }
}
