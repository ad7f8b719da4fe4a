use std::path::Path;

use super::{
    Given, Scalar, Values,
    address::{self, Uri},
    tls,
};
use crate::{
    Address, AddressShuffle, ConnectionSettings, Login,
    error::{Findings, quoted},
    keys::GENERAL,
    source::Expander,
};

const PLAIN_PORT: u16 = 5672;
const TLS_PORT: u16 = 5671;

/// Also rewrites `values` to what is in force, which takes the credentials out of `addresses`.
pub(super) fn bind(
    values: &mut Values,
    expander: &Expander,
    home: &Path,
    findings: &mut Findings,
) -> ConnectionSettings {
    let has_addresses = values.given("addresses").is_some();
    let uris = if has_addresses { from_addresses(values, findings) } else { from_host(values, findings) };
    let schemes: Vec<_> = uris.iter().filter_map(|uri| uri.tls).collect();
    let tls = tls::bind(values, &schemes, expander, home, findings);

    let usual_port = if tls.is_some() { TLS_PORT } else { PLAIN_PORT };
    let addresses: Vec<_> =
        uris.into_iter().map(|uri| Address { host: uri.host, port: uri.port.unwrap_or(usual_port) }).collect();
    let shown = Some(Scalar::List(addresses.iter().map(Address::to_string).collect()));
    if has_addresses {
        values.set("addresses", Given::new(shown, &values.get("addresses").origin.clone(), "addresses"));
        ["host", "port"].into_iter().for_each(|unused| values.derive(unused, None, "addresses"));
    } else {
        let has_port = values.given("port").is_some();
        values.derive("addresses", shown, if has_port && values.given("host").is_none() { "port" } else { "host" });
        if !has_port {
            values.derive("port", Some(Scalar::Whole(usual_port.into())), "port");
        }
    }
    if tls.is_none() && addresses.iter().any(|address| address.port == TLS_PORT) {
        let origin = &values.get("addresses").origin;
        findings.warnings.push(format!("{origin}: port {TLS_PORT} is usually for TLS, which is off. Set ssl.enabled."));
    }

    let login = if values.is("auth-mechanism", "external") { Login::External } else { Login::Plain };
    if login == Login::External && tls.as_ref().is_none_or(|tls| tls.identity.is_none()) {
        let place = values.get("auth-mechanism").place();
        findings.problems.push(format!("{place} asks for an external login, which needs TLS and a client certificate. Set ssl.key-store, or ssl.certificate and ssl.private-key."));
    }
    ConnectionSettings {
        addresses,
        shuffle: match values.value::<String>("address-shuffle-mode").as_str() {
            "random" => AddressShuffle::Random,
            "inorder" => AddressShuffle::InOrder,
            _ => AddressShuffle::None,
        },
        login,
        username: values.value("username"),
        password: values.value("password"),
        virtual_host: values.value("virtual-host"),
        heartbeat: values.maybe("requested-heartbeat"),
        connection_timeout: values.time_limit("connection-timeout"),
        rpc_timeout: values.time_limit("channel-rpc-timeout"),
        channel_max: values.value("requested-channel-max"),
        name: values.maybe("connection-name").unwrap_or_else(program_name),
        tls,
    }
}

fn from_host(values: &Values, findings: &mut Findings) -> Vec<Uri> {
    let text: String = values.value("host");
    let Some(host) = address::host(&text) else {
        let (place, text) = (values.get("host").place(), quoted(&text));
        findings
            .problems
            .push(format!("{place} is {text}, not one host. For a port, a URI or several hosts, use addresses."));
        return Vec::new();
    };
    vec![Uri { tls: None, host, port: values.maybe("port"), keys: Vec::new() }]
}

fn from_addresses(values: &mut Values, findings: &mut Findings) -> Vec<Uri> {
    let addresses = values.get("addresses").clone();
    let (place, origin) = (addresses.place(), &addresses.origin);
    for unused in ["host", "port"].into_iter().filter_map(|key| values.given(key)) {
        findings.warnings.push(format!("{} has no effect here: addresses is set ({origin}).", unused.place()));
    }
    let uris = address::parse_all(&values.value::<Vec<String>>("addresses")).unwrap_or_else(|fault| {
        findings.problems.push(format!("{place} {fault}"));
        Vec::new()
    });
    let Some((first, others)) = uris.split_first() else { return uris };
    for (name, _) in others.iter().flat_map(|uri| &uri.keys).filter(|key| !first.keys.contains(key)) {
        findings.warnings.push(format!("{place} has a {name} in a later address, but only the first one's is used."));
    }
    let mut from_uri = Values::default();
    for key in GENERAL {
        let Some((_, text)) = first.keys.iter().rfind(|(name, _)| *name == key.name) else { continue };
        let given = Given::read(key.kind, text, origin, &format!("the {} in {}", key.name, addresses.label));
        if let Some(beaten) = values.given(key.name).filter(|beaten| beaten.value() != given.value()) {
            findings
                .warnings
                .push(format!("{} has no effect here: the first address has its own ({origin}).", beaten.place()));
        }
        from_uri.set(key.name, given);
    }
    from_uri.settle(findings);
    values.overlay(from_uri);
    uris
}

fn program_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    program.file_stem().map_or("rabbit-listener".into(), |name| name.to_string_lossy().into_owned())
}
