//! What may follow an option's name.

use quote::ToTokens;
use syn::{Error, Expr, ExprLit, Ident, Lit, Result, Token, parse::ParseStream};

/// The expression after `name =`.
pub(crate) fn expression(name: &Ident, input: ParseStream<'_>, example: &str) -> Result<Expr> {
    if input.parse::<Option<Token![=]>>()?.is_none() || ends_option(input) {
        return Err(Error::new(name.span(), format!("`{name}` needs a value. Write `{name} = {example}`")));
    }
    input.parse()
}

/// Nothing: the name is all there is.
pub(crate) fn flag(name: &Ident, input: ParseStream<'_>) -> Result<()> {
    if ends_option(input) {
        return Ok(());
    }
    Err(Error::new(name.span(), format!("`{name}` takes no value. Write `{name}` alone, or leave it out")))
}

/// A string literal or a constant.
pub(crate) fn text(name: &Ident, input: ParseStream<'_>, example: &str) -> Result<Expr> {
    checked_text(name, expression(name, input, example)?, example)
}

pub(crate) fn checked_text(name: &Ident, value: Expr, example: &str) -> Result<Expr> {
    match bare(&value) {
        Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => Ok(value),
        Expr::Lit(_) | Expr::Array(_) | Expr::Closure(_) | Expr::Binary(_) => {
            Err(Error::new_spanned(value, format!("`{name}` takes a string. Write `{name} = {example}`")))
        }
        other if starts_with_variable(other) => {
            let text = value.to_token_stream().to_string().replace(' ', "");
            Err(Error::new_spanned(value, format!("text needs quotes. Write `\"{text}\"`, or name a `const`")))
        }
        _ => Ok(value),
    }
}

/// As in `payments` or `payment.queue`. No variable is in scope at an attribute, and constants are in capitals.
fn starts_with_variable(value: &Expr) -> bool {
    match value {
        Expr::Field(field) => starts_with_variable(&field.base),
        Expr::Path(path) => path.path.get_ident().is_some_and(|name| name.to_string().starts_with(char::is_lowercase)),
        _ => false,
    }
}

/// A number of at least one, or text that is read as a setting is.
pub(crate) fn count(name: &Ident, input: ParseStream<'_>, example: &str) -> Result<Expr> {
    let value = expression(name, input, example)?;
    let is_wrong = match bare(&value) {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse::<std::num::NonZeroU16>().is_err(),
        Expr::Lit(ExprLit { lit, .. }) => !matches!(lit, Lit::Str(_)),
        // `5-20` is a subtraction to the compiler.
        Expr::Binary(sum) => matches!((&*sum.left, sum.op), (Expr::Lit(_), syn::BinOp::Sub(_))),
        other => matches!(other, Expr::Range(_) | Expr::Unary(_) | Expr::Array(_) | Expr::Tuple(_)),
    };
    if is_wrong {
        let remedy = format!("`{name}` takes a number from 1 to 65535, or a string. Write `{name} = {example}`");
        return Err(Error::new_spanned(value, remedy));
    }
    Ok(value)
}

/// A function of the message.
pub(crate) fn key_function(name: &Ident, input: ParseStream<'_>, example: &str) -> Result<Expr> {
    let value = expression(name, input, example)?;
    let problem = match bare(&value) {
        Expr::Lit(_) => "takes a closure",
        Expr::Closure(closure) if !closure.inputs.iter().all(is_typed_reference) => {
            "needs to know what its closure takes: a reference to the body's type, or `&Meta`"
        }
        _ => return Ok(value),
    };
    Err(Error::new_spanned(value, format!("`{name}` {problem}. Write `{name} = {example}`")))
}

fn is_typed_reference(input: &syn::Pat) -> bool {
    matches!(input, syn::Pat::Type(typed) if matches!(*typed.ty, syn::Type::Reference(_) | syn::Type::Group(_)))
}

/// The text, if it is written out.
pub(crate) fn literal(value: &Expr) -> Option<String> {
    match bare(value) {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

/// Looks through the invisible brackets that `macro_rules!` puts around an argument.
pub(crate) fn bare(value: &Expr) -> &Expr {
    match value {
        Expr::Group(group) => bare(&group.expr),
        other => other,
    }
}

/// Steps over the comma between options.
pub(crate) fn separator(input: ParseStream<'_>) -> Result<()> {
    if !ends_option(input) {
        return Err(input.error("options are separated by commas"));
    }
    input.parse::<Option<Token![,]>>().map(drop)
}

fn ends_option(input: ParseStream<'_>) -> bool {
    input.is_empty() || input.peek(Token![,])
}
