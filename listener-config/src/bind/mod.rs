//! From layers of text to checked values.

mod address;
mod connection;
mod given;
mod listener;
mod process;
mod retry;
mod route;
mod scalar;
mod tls;
mod topology;
mod tree;
mod unknown;

use std::collections::BTreeMap;

pub(crate) use given::{Given, Values};
pub use listener::ListenerRequest;
pub(crate) use listener::{Resolved, resolve};
pub(crate) use scalar::{Scalar, duration, flag};
pub(crate) use tree::{Tree, below_root};

use crate::{
    AdminSettings, ConnectionSettings, LimitSettings, SettingsError, TemplateSettings, Topology,
    keys::GENERAL,
    source::{Properties, Sources},
};

pub(crate) struct Bound {
    /// Its general keys hold what is in force, defaults included.
    pub(crate) tree: Tree,
    pub(crate) connection: ConnectionSettings,
    pub(crate) topology: Topology,
    pub(crate) template: TemplateSettings,
    pub(crate) limits: BTreeMap<String, LimitSettings>,
    pub(crate) admin: AdminSettings,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn bind(sources: &Sources, properties: &Properties) -> Result<Bound, SettingsError> {
    let mut findings = sources.findings.clone();
    let expander = properties.expander();
    let mut tree = Tree::build(&sources.layers, &expander, &mut findings);
    tree.general.add_defaults(GENERAL);

    let home = sources.home.clone().unwrap_or_default();
    let connection = connection::bind(&mut tree.general, &expander, &home, &mut findings);
    if connection.tls.is_none() {
        findings.problems.append(&mut tree.unread_tls_requests);
    }
    let topology = topology::bind(&mut tree, &mut findings);
    let template = process::template(&mut tree.general, &mut findings);
    let limits = process::limits(&tree, &mut findings);
    let admin = process::admin(&tree.general, &mut findings);
    listener::check_without_code(&tree, &mut findings);
    Ok(Bound { tree, connection, topology, template, limits, admin, warnings: findings.finish()? })
}
