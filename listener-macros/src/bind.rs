//! The option `bind(exchange = .., key = .., kind = ..)`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Expr, Ident, Result, ext::IdentExt, parenthesized, parse::ParseStream, token::Paren};

use crate::value;

const EXAMPLE: &str = r#"`bind(exchange = "orders", key = "order.*")`"#;

/// The builder calls for one `bind(..)`.
pub(crate) fn calls(bind: &Ident, input: ParseStream<'_>) -> Result<TokenStream> {
    if !input.peek(Paren) {
        return Err(Error::new(bind.span(), format!("`bind` takes brackets. Write {EXAMPLE}")));
    }
    let inside;
    parenthesized!(inside in input);

    let (mut exchange, mut keys, mut kind) = (None, None, None);
    while !inside.is_empty() {
        let unknown = |span| Error::new(span, format!("`bind` takes `exchange`, `key` and `kind`. Write {EXAMPLE}"));
        let name = inside.call(Ident::parse_any).map_err(|error| unknown(error.span()))?;
        let is_repeated = match name.to_string().as_str() {
            "exchange" => exchange.replace(value::text(&name, &inside, r#""orders""#)?).is_some(),
            "key" => keys.replace(routing_keys(&name, &inside)?).is_some(),
            "kind" => kind.replace(value::text(&name, &inside, r#""fanout""#)?).is_some(),
            _ => return Err(unknown(name.span())),
        };
        if is_repeated {
            let remedy = r#"Write another `bind(..)`, or for several keys `key = ["a", "b"]`"#;
            return Err(Error::new(name.span(), format!("`{name}` is given twice. {remedy}")));
        }
        value::separator(&inside)?;
    }

    let Some(exchange) = exchange else {
        return Err(Error::new(bind.span(), format!("`bind` needs an exchange. Write {EXAMPLE}")));
    };
    let keys = keys.unwrap_or_else(|| vec![syn::parse_quote!("")]);
    let kind = kind.iter();
    Ok(quote!(#(.exchange(#exchange, #kind))* #(.bind(#exchange, #keys))*))
}

fn routing_keys(name: &Ident, input: ParseStream<'_>) -> Result<Vec<Expr>> {
    const KEY: &str = r#""order.*""#;
    let given = value::expression(name, input, KEY)?;
    let keys = match value::bare(&given) {
        Expr::Array(list) if list.elems.is_empty() => {
            return Err(Error::new_spanned(list, "no keys would bind nothing. Name one, or leave `key` out"));
        }
        Expr::Array(list) => list.elems.iter().cloned().collect(),
        _ => vec![given],
    };
    keys.into_iter().map(|key| value::checked_text(name, key, KEY)).collect()
}
