//! Reads `[amqp[s]://][user[:password]@]host[:port][/vhost][?options]`. An error never quotes any of it.
//!
//! A URL library would refuse what Spring takes: no scheme, and a bare `#` or `?` in a password.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

/// The query parameters of RabbitMQ's URI scheme that have a key here.
const OPTIONS: [(&str, &str); 4] = [
    ("heartbeat", "requested-heartbeat"),
    ("connection_timeout", "connection-timeout"),
    ("channel_max", "requested-channel-max"),
    ("auth_mechanism", "auth-mechanism"),
];
const ENCODE: &str = "In a user name or password write `/` as %2F, `,` as %2C, `@` as %40 and `%` as %25.";

pub(super) struct Uri {
    /// What the scheme says, if there is one.
    pub(super) tls: Option<bool>,
    pub(super) host: String,
    pub(super) port: Option<u16>,
    /// The keys that it sets, with their text.
    pub(super) keys: Vec<(&'static str, String)>,
}

pub(super) fn parse_all(texts: &[String]) -> Result<Vec<Uri>, String> {
    // Read on, and the first half of such a password would be shown as a port.
    let continues = |first: &str, next: &str| {
        let login = next.rsplit_once('@').map(|(login, _)| login).filter(|login| !login.contains("://"));
        login.is_some_and(|login| !first.contains('@') || !login.contains(':'))
    };
    if texts.windows(2).any(|pair| continues(&pair[0], &pair[1])) {
        return Err(format!("seems to have a comma inside a password. {ENCODE}"));
    }
    let numbered =
        |(at, text): (usize, &String)| parse(text).map_err(|fault| format!("has {fault} (address {})", at + 1));
    texts.iter().enumerate().map(numbered).collect()
}

fn parse(text: &str) -> Result<Uri, String> {
    let (tls, rest) = match text.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("amqp") => (Some(false), rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("amqps") => (Some(true), rest),
        Some(_) => return Err("an unknown scheme. Write amqp:// or amqps://.".into()),
        None => (None, text),
    };
    let mut keys = Vec::new();
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    if login.contains('/') {
        return Err(format!("a `/` before its `@`. {ENCODE}"));
    }
    let (username, password) = login.split_once(':').unwrap_or((login, ""));
    for (key, text) in [("username", username), ("password", password)].into_iter().filter(|(_, text)| !text.is_empty())
    {
        keys.push((key, decode(text)?));
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, virtual_host) = rest.split_once('/').map_or((rest, None), |(host, path)| (host, Some(path)));
    if let Some(path) = virtual_host {
        keys.push(("virtual-host", if path.is_empty() { "/".into() } else { decode(path)? }));
    }
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (name, text) = option.split_once('=').unwrap_or((option, ""));
        let Some((_, key)) = OPTIONS.iter().find(|(known, _)| *known == name) else {
            let known = OPTIONS.map(|(name, _)| name).join(", ");
            return Err(format!("an unknown option after `?`. Those that are read are {known}."));
        };
        keys.push((key, decode(text)?));
    }
    let (name, port) = host_and_port(authority)?;
    let port = match port {
        Some(0) => return Err("port 0. Write a port from 1 to 65535.".into()),
        port => port,
    };
    Ok(Uri { tls, host: name, port, keys })
}

pub(super) fn host_and_port(text: &str) -> Result<(String, Option<u16>), String> {
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) if !text.ends_with(']') => (name, Some(port)),
        _ => (text, None),
    };
    let name = host(name).filter(|_| name.starts_with('[') || !name.contains(':'));
    let name =
        name.ok_or("no valid host. Write host:port, with an IPv6 address in brackets and commas between addresses.")?;
    let port = port.map(str::parse).transpose().map_err(|_| "no valid port. Write a port from 1 to 65535.")?;
    Ok((name, port))
}

/// A name or an IP address, without brackets.
pub(super) fn host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    let is_name = text.starts_with(|first: char| first != '-')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-._".contains(character));
    (is_name || bare.parse::<Ipv6Addr>().is_ok()).then(|| bare.into())
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| format!("a `%` escape that is not UTF-8. {ENCODE}"))
}
