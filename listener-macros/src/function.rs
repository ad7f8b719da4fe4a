//! The annotated function's signature, and the mistakes that show without knowing any types.

use quote::ToTokens;
use syn::{
    Attribute, Error, FnArg, Ident, Result, ReturnType, Safety, Signature, Type, Visibility,
    parse::{Parse, ParseStream},
};

const MOST_ARGUMENTS: usize = 12;

pub(crate) struct Function {
    pub(crate) name: Ident,
    pub(crate) is_async: bool,
    pub(crate) arguments: Vec<Type>,
    pub(crate) result: Option<Type>,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        input.call(Attribute::parse_outer)?;
        input.parse::<Visibility>()?;
        let not_a_function = |error: Error| Error::new(error.span(), "`#[rabbit_listener]` goes on a function");
        let signature: Signature = input.parse().map_err(not_a_function)?;
        // The body is left to the compiler, so that one with a syntax error still expands.
        input.parse::<proc_macro2::TokenStream>()?;

        let arguments = signature.inputs.iter().map(argument).collect::<Result<Vec<_>>>()?;
        if let Some(parameter) = signature.generics.params.first() {
            return Err(Error::new_spanned(parameter, "a handler cannot be generic. Name the types that it takes"));
        }
        if let Safety::Unsafe(token) = signature.safety {
            return Err(Error::new_spanned(token, "a handler cannot be `unsafe`. Move that into its body"));
        }
        if let Some(extra) = signature.inputs.iter().nth(MOST_ARGUMENTS) {
            let remedy = "Gather its states in one struct";
            return Err(Error::new_spanned(
                extra,
                format!("a handler takes at most {MOST_ARGUMENTS} arguments. {remedy}"),
            ));
        }
        let result = match signature.output {
            ReturnType::Default => None,
            ReturnType::Type(_, result) => Some(*result),
        };
        Ok(Self { name: signature.ident, is_async: signature.asyncness.is_some(), arguments, result })
    }
}

fn argument(argument: &FnArg) -> Result<Type> {
    let FnArg::Typed(typed) = argument else {
        let remedy = "Write a free function that takes `State<YourType>`, and give the value to `.state(..)`";
        return Err(Error::new_spanned(argument, format!("a handler cannot take `self`. {remedy}")));
    };
    let problem = match &*typed.ty {
        Type::ImplTrait(_) => "a handler cannot be generic. Name the type, or take `State<Arc<dyn Trait>>`".to_owned(),
        Type::Reference(reference) => {
            let owned = match reference.elem.to_token_stream().to_string().replace(' ', "").as_str() {
                "str" | "String" => "`String`".to_owned(),
                "[u8]" | "Bytes" => "`Bytes`".to_owned(),
                own @ ("Meta" | "Ack" | "Publisher" | "Containers") => format!("`{own}`"),
                _ => "it by value: `Json<T>` for the body, or `State<T>` for something shared".to_owned(),
            };
            format!("a handler owns its arguments. Take {owned}")
        }
        other => return Ok(other.clone()),
    };
    Err(Error::new_spanned(&typed.ty, problem))
}
