//! The attribute's options, each turned into calls of the `Listener` builder.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{
    Error, Expr, Ident, Result,
    ext::IdentExt,
    parse::{Parse, ParseStream},
    spanned::Spanned,
};

use crate::{bind, value};

#[derive(Clone, Copy)]
enum Takes {
    Id,
    Queue,
    Queues,
    Text,
    Count,
    Number,
    Nothing,
    Binding,
    OrderKey,
    DatabaseKey,
}

/// Each option's name, what follows it, and a value to show in errors.
const OPTIONS: [(&str, Takes, &str); 18] = [
    ("queue", Takes::Queue, r#""payment.queue""#),
    ("queues", Takes::Queues, r#"["payments", "refunds"]"#),
    ("id", Takes::Id, r#""payments""#),
    ("factory", Takes::Text, r#""payment""#),
    ("concurrency", Takes::Count, r#"5` or `concurrency = "5-20""#),
    ("prefetch", Takes::Count, r#"10` or `prefetch = "auto""#),
    ("declare", Takes::Nothing, ""),
    ("bind", Takes::Binding, ""),
    ("exclusive", Takes::Nothing, ""),
    ("priority", Takes::Number, "10"),
    ("partitions", Takes::Count, "16"),
    ("order_by", Takes::OrderKey, "|order: &Order| order.customer.clone()"),
    ("idempotent_by", Takes::DatabaseKey, "|payment: &Payment| payment.id.clone()"),
    ("newest_by", Takes::DatabaseKey, "|position: &Position| (position.aircraft.clone(), position.time)"),
    ("reply_to", Takes::Text, r#""exchange/key""#),
    ("on_type", Takes::Text, r#""OrderPlaced""#),
    ("on_key", Takes::Text, r#""order.*""#),
    ("fallback", Takes::Nothing, ""),
];

/// What people who know Spring or the settings file try, in lower case and without underscores.
const ELSEWHERE: [(&[&str], &str); 8] = [
    (&["containerfactory"], r#"Write `factory = "name"`"#),
    (&["bindings", "exchange", "key", "routingkey"], r#"Write `bind(exchange = "orders", key = "order.*")`"#),
    (&["queuestodeclare", "durable"], r#"Write `queue = "name", declare`"#),
    (&["ackmode", "acknowledgemode", "manual"], "To acknowledge by hand, take an argument `ack: Ack`"),
    (&["maxconcurrency"], r#"Write a range: `concurrency = "5-20"`"#),
    (&["batch", "batchsize"], "Take an argument `Batch<Json<T>>`, and set `batch-size` in the settings"),
    (&["sendto"], r#"Write `reply_to = "exchange/key"`"#),
    (
        &["retry", "retries", "maxattempts", "timeout", "handlertimeout", "deadletter", "autostartup", "ratelimit"],
        "That is a setting: put it under `rabbitmq.listeners.<id>` in the settings file",
    ),
];

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) id: Option<Expr>,
    /// A constant list of queues, whose length is not known here.
    pub(crate) queue_list: Option<Expr>,
    pub(crate) calls: TokenStream,
    given: Vec<Ident>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            let unnamed = |error: Error| Error::new(error.span(), r#"options have names. Write `queue = "name"`"#);
            let name = input.call(Ident::parse_any).map_err(unnamed)?;
            options.check_beside_earlier(&name)?;
            options.read(&name, input)?;
            options.given.push(name);
            value::separator(input)?;
        }
        Ok(options)
    }
}

impl Options {
    fn read(&mut self, name: &Ident, input: ParseStream<'_>) -> Result<()> {
        let &(_, takes, example) = OPTIONS.iter().find(|(known, ..)| name == known).ok_or_else(|| unknown(name))?;
        let call = |value: Expr| quote!(.#name(#value));
        let calls = match takes {
            Takes::Id => {
                self.id = Some(named(name, value::text(name, input, example)?)?);
                return Ok(());
            }
            Takes::Queue => queue(name, value::expression(name, input, example)?)?,
            Takes::Queues => self.queues(name, value::expression(name, input, example)?, example)?,
            Takes::Text => call(value::text(name, input, example)?),
            Takes::Count => call(value::count(name, input, example)?),
            Takes::Number => call(value::expression(name, input, example)?),
            Takes::Nothing => value::flag(name, input).map(|()| quote!(.#name()))?,
            Takes::Binding => bind::calls(name, input)?,
            Takes::OrderKey => call(value::key_function(name, input, example)?),
            Takes::DatabaseKey => {
                let is_named_place = name == "idempotent_by" && input.peek2(syn::LitStr);
                let key = if is_named_place { value::text } else { value::key_function }(name, input, example)?;
                quote_spanned!(name.span()=> .setup(::rabbit_listener::__private::#name(#key)))
            }
        };
        self.calls.extend(calls);
        Ok(())
    }

    fn queues(&mut self, name: &Ident, given: Expr, example: &str) -> Result<TokenStream> {
        match value::bare(&given) {
            Expr::Array(list) if list.elems.is_empty() => Err(Error::new_spanned(
                list,
                "the list is empty. Name a queue, or leave `queues` out and name them in the settings",
            )),
            Expr::Array(list) => list.elems.iter().map(|each| queue(name, each.clone())).collect(),
            Expr::Lit(_) | Expr::Block(_) => Err(Error::new_spanned(
                given,
                format!(r#"`queues` takes a list. Write `queues = {example}`, or for one `queue = "name"`"#),
            )),
            _ => {
                self.queue_list = Some(given);
                Ok(TokenStream::new())
            }
        }
    }

    fn check_beside_earlier(&self, name: &Ident) -> Result<()> {
        let text = name.to_string();
        let problem = self.given.iter().find_map(|earlier| match (earlier.to_string().as_str(), text.as_str()) {
            ("bind", _) => None,
            ("queue" | "queues", "queue" | "queues") => {
                Some(r#"the queues are given twice. Write one list: `queues = ["a", "b"]`"#.to_owned())
            }
            ("fallback", route @ ("on_type" | "on_key")) | (route @ ("on_type" | "on_key"), "fallback") => {
                Some(format!("a `fallback` gets what no other function takes, so it has no `{route}`. Remove one"))
            }
            (earlier, name) => (earlier == name).then(|| format!("`{name}` is given twice. Remove one")),
        });
        problem.map_or(Ok(()), |problem| Err(Error::new(name.span(), problem)))
    }
}

fn queue(option: &Ident, name: Expr) -> Result<TokenStream> {
    if let Expr::Array(_) = value::bare(&name) {
        return Err(Error::new_spanned(name, r#"`queue` takes one name. For several write `queues = ["a", "b"]`"#));
    }
    let queue = Ident::new("queue", option.span());
    let name = named(&queue, value::checked_text(&queue, name, r#""payment.queue""#)?)?;
    Ok(quote_spanned!(name.span()=> .#queue(#name)))
}

fn named(option: &Ident, name: Expr) -> Result<Expr> {
    match value::literal(&name) {
        Some(text) if text.is_empty() => {
            Err(Error::new_spanned(name, format!("`{option}` is empty. Give it a name, or leave it out")))
        }
        _ => Ok(name),
    }
}

fn unknown(name: &Ident) -> Error {
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let written = plain(&name.to_string());
    let known = OPTIONS.map(|(known, ..)| known);
    let (distance, nearest) =
        known.iter().map(|known| (strsim::osa_distance(&written, &plain(known)), known)).min().expect("there are some");
    let remedy = match ELSEWHERE.iter().find(|(names, _)| names.contains(&written.as_str())) {
        Some((_, remedy)) => (*remedy).to_owned(),
        None if distance <= written.len() / 3 => format!("Did you mean `{nearest}`?"),
        None => format!("The options are `{}`", known.join("`, `")),
    };
    Error::new(name.span(), format!("there is no option `{name}`. {remedy}"))
}
