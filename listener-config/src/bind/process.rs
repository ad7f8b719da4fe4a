use std::collections::BTreeMap;

use super::{Tree, Values, address::host_and_port, retry};
use crate::{
    AdminSettings, LimitSettings, TemplateSettings,
    error::{Findings, quoted},
};

pub(super) fn template(values: &mut Values, findings: &mut Findings) -> TemplateSettings {
    values.check_switch("template.retry", findings);
    retry::reconcile(values, retry::TEMPLATE, findings);
    TemplateSettings {
        exchange: values.maybe("template.exchange").unwrap_or_default(),
        routing_key: values.maybe("template.routing-key").unwrap_or_default(),
        mandatory: values.value("template.mandatory"),
        reply_timeout: values.value("template.reply-timeout"),
        confirm_timeout: values.value("template.confirm-timeout"),
        retry: values.value::<bool>("template.retry.enabled").then(|| retry::settings(values, "template.retry")),
    }
}

pub(super) fn limits(tree: &Tree, findings: &mut Findings) -> BTreeMap<String, LimitSettings> {
    let mut limits = BTreeMap::new();
    for limit in tree.limits() {
        let (max_concurrency, rate_limit) = (limit.values.maybe("max-concurrency"), limit.values.maybe("rate-limit"));
        if max_concurrency.is_none() && rate_limit.is_none() {
            let (origin, name) = (&limit.origin, &limit.name);
            findings
                .warnings
                .push(format!("{origin}: limits.{name} limits nothing. Set max-concurrency or rate-limit."));
        }
        limits.insert(limit.name.clone(), LimitSettings { max_concurrency, rate_limit });
    }
    limits
}

pub(super) fn admin(values: &Values, findings: &mut Findings) -> AdminSettings {
    let address = values.maybe::<String>("admin.address");
    if let Some(text) = address.as_ref().filter(|text| !matches!(host_and_port(text), Ok((_, Some(_))))) {
        let (place, text) = (values.get("admin.address").place(), quoted(text));
        findings.problems.push(format!("{place} is {text}. Write a host and a port, such as 127.0.0.1:9090."));
    }
    AdminSettings { address, token: values.maybe("admin.token") }
}
