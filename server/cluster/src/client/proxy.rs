//! The proxy that kubectl would take from the environment.
//!
//! kube's own reading differs from Go's: it sends loopback through the proxy, takes `example.com` to leave out
//! its subdomains, and fails on a `NO_PROXY` that ends in a comma.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// The URL of the proxy for `server`, if it has one. `variable` reads the environment.
pub(super) fn from_env(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either_case = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty())
    };
    let is_https = server.scheme_str() != Some("http");
    let proxy = either_case(if is_https { "HTTPS_PROXY" } else { "HTTP_PROXY" })?;
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    let no_proxy = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        || no_proxy.split(',').any(|entry| covers(entry.trim(), &host, port));
    (!is_direct).then(|| if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

/// Whether one entry of `NO_PROXY` covers a server.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    // An entry that is left with another port matches nothing below.
    let name = entry.strip_suffix(&format!(":{port}")).filter(|_| entry.parse::<IpAddr>().is_err());
    let name = name.unwrap_or(entry);
    if let Ok(ip) = host.parse::<IpAddr>() {
        return name.trim_matches(['[', ']']).parse() == Ok(ip)
            || entry.parse().is_ok_and(|network: IpNet| network.contains(&ip));
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => host == name || !name.is_empty() && host.ends_with(&format!(".{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable =
            |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, it)| (*it).into());
        from_env(&server.parse().unwrap(), variable)
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("api.corp.test", "", false),
            ("api.corp.test", ",other.test,, bad entry,", false),
            ("api.corp.test", "other.test, *", true),
            ("api.corp.test", "api.corp.test,", true),
            ("API.corp.test", "CORP.test", true),
            ("api.corp.test", ".corp.test", true),
            ("api.corp.test", "*.corp.test", true),
            ("corp.test", ".corp.test,*.corp.test", false),
            ("api.mycorp.test", "corp.test", false),
            ("api.corp.test", "corp.test:443", true),
            ("api.corp.test:6443", "corp.test:443", false),
            ("10.1.2.3:6443", "10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:6443", "10.1.2.3:443,10.2.0.0/16,2.3", false),
            ("[fd00::1]:6443", "fd00::/8", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::443]", "fd00:0::443", true),
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
        ] {
            let found = proxy(&format!("https://{server}"), &[("HTTPS_PROXY", "p"), ("no_proxy", no_proxy)]);
            assert_eq!(found.is_none(), is_direct, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn the_variable_follows_the_servers_scheme_and_needs_none_of_its_own() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "a:3128"), ("HTTP_PROXY", "socks5://b:1080")];
        assert_eq!(proxy("https://api.test", &variables).unwrap(), "http://a:3128");
        assert_eq!(proxy("http://api.test", &variables).unwrap(), "socks5://b:1080");
        assert_eq!(proxy("https://api.test", &variables[2..]), None);
    }
}
