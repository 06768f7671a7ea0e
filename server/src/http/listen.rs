//! Addresses to listen on, as a flag spells them.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{fmt, io, str::FromStr};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

const BACKLOG: i32 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListenAddr(Scope);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Scope {
    Any { port: u16 },
    Only(SocketAddr),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not an address to listen on: write it as :8443, 127.0.0.1:8443, [::1]:8443 or localhost:8443"
)]
pub(crate) struct InvalidListenAddr(String);

impl ListenAddr {
    /// Every address of both families, or of IPv4 alone where IPv6 is off.
    pub(crate) const fn any(port: u16) -> Self {
        Self(Scope::Any { port })
    }

    /// 127.0.0.1.
    pub(crate) fn loopback(port: u16) -> Self {
        Self(Scope::Only((Ipv4Addr::LOCALHOST, port).into()))
    }

    /// Must be called inside a tokio runtime.
    pub(crate) fn bind(&self) -> io::Result<TcpListener> {
        self.bind_with(listen)
    }

    fn bind_with<T>(&self, listen: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
        match self.0 {
            Scope::Only(address) => listen(address),
            Scope::Any { port } => match listen((Ipv6Addr::UNSPECIFIED, port).into()) {
                // Kernels and sandboxes each have their own error for "no IPv6". A taken port is not one
                // of them, and falling back would leave half of its callers with another process.
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    listen((Ipv4Addr::UNSPECIFIED, port).into())
                }
                result => result,
            },
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        // The default follows the host's net.ipv6.bindv6only.
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

impl FromStr for ListenAddr {
    type Err = InvalidListenAddr;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.rsplit_once(':') {
            None => text.parse().ok().map(Self::any),
            Some(("", port)) => port.parse().ok().map(Self::any),
            Some(("localhost", port)) => port.parse().ok().map(Self::loopback),
            Some(_) => text.parse().ok().map(Scope::Only).map(Self),
        };
        parsed.ok_or_else(|| InvalidListenAddr(text.to_owned()))
    }
}

impl fmt::Display for ListenAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Scope::Any { port } => write!(f, ":{port}"),
            Scope::Only(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, shown) in [
            (":8443", ":8443"),
            ("8443", ":8443"),
            ("127.0.0.1:0", "127.0.0.1:0"),
            ("[::1]:8443", "[::1]:8443"),
            ("localhost:8443", "127.0.0.1:8443"),
            ("0.0.0.0:8443", "0.0.0.0:8443"),
        ] {
            assert_eq!(text.parse::<ListenAddr>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn quotes_what_it_cannot_read() {
        for text in ["", ":", "65536", "::1", "::1:8443", "127.0.0.1", "example.com:1", "localhost:https"] {
            let error = text.parse::<ListenAddr>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("{text:?} is not")), "{error}");
        }
    }

    #[test]
    fn falls_back_to_ipv4_unless_the_port_is_taken() {
        let bind = |ipv6_fault: Option<io::ErrorKind>| {
            let bound = ListenAddr::any(1).bind_with(|address| match ipv6_fault {
                Some(kind) if address.is_ipv6() => Err(kind.into()),
                _ => Ok(address.to_string()),
            });
            bound.map_err(|error| error.kind())
        };
        assert_eq!(bind(None).unwrap(), "[::]:1");
        assert_eq!(bind(Some(io::ErrorKind::Unsupported)).unwrap(), "0.0.0.0:1");
        assert_eq!(bind(Some(io::ErrorKind::AddrInUse)), Err(io::ErrorKind::AddrInUse));
    }

    #[tokio::test]
    async fn any_takes_both_families_where_the_host_has_both() {
        let listener = ListenAddr::any(0).bind().unwrap();
        let port = listener.local_addr().unwrap().port();
        let host_has_ipv6 = std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
        std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        assert_eq!(std::net::TcpStream::connect((Ipv6Addr::LOCALHOST, port)).is_ok(), host_has_ipv6);
    }
}
