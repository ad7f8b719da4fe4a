//! The code that stands beside the function: its registration, and checks that put a type error on the tokens
//! that cause it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Ident, Result, Type, ext::IdentExt, spanned::Spanned};

use crate::{function::Function, options::Options};

pub(crate) fn registration(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let (options, function) = match (syn::parse2::<Options>(options), syn::parse2::<Function>(item)) {
        (Ok(options), Ok(function)) => (options, function),
        (Err(mut first), Err(second)) => {
            first.combine(second);
            return Err(first);
        }
        (Err(error), _) | (_, Err(error)) => return Err(error),
    };
    let (listener, arguments, result) =
        (listener(options, &function.name), check_arguments(&function.arguments), check_result(&function));
    Ok(quote! {
        #arguments
        #result
        ::rabbit_listener::__private::inventory::submit! {
            ::rabbit_listener::__private::Registration(|| #listener)
        }
    })
}

fn listener(Options { id, queue_list, calls, .. }: Options, function: &Ident) -> TokenStream {
    let id = id.map_or_else(|| function.unraw().to_string().into_token_stream(), ToTokens::into_token_stream);
    let listener = quote!(::rabbit_listener::Listener::without_queue(#id, #function) #calls);
    match queue_list {
        None => listener,
        Some(list) => quote! {
            ::core::iter::Iterator::fold(
                ::core::iter::Iterator::copied(<[&str]>::iter(&#list[..])),
                #listener,
                ::rabbit_listener::Listener::queue,
            )
        },
    }
}

/// Each is an extractor, and at most one is a body.
fn check_arguments(arguments: &[Type]) -> TokenStream {
    let bodies = Ident::new("__bodies", Span::mixed_site());
    let checks = arguments.iter().map(|argument| {
        quote_spanned! {argument.span()=>
            let #bodies = #bodies + <#argument as ::rabbit_listener::__private::FromCall>::IS_BODY as usize;
            if #bodies > 1 {
                ::core::panic!("a handler takes one body. Remove this one: `Meta::raw_body` also gives the raw bytes");
            }
        }
    });
    quote!(const _: () = { let #bodies = 0_usize; #(#checks)* };)
}

/// It is a handler's result, and an async function's future can move between threads.
fn check_result(Function { name, is_async, arguments, result }: &Function) -> TokenStream {
    // A plain function may itself return a future, which only the handler's own bounds can judge.
    let is_named = |result: &&Type| {
        let text = result.to_token_stream().to_string();
        !text.contains("impl ") && !text.contains("Future")
    };
    let result = result.iter().find(is_named).map(|result| {
        quote_spanned!(result.span()=> let _ = <#result as ::rabbit_listener::__private::HandlerResult<_>>::into_success;)
    });
    let future = is_async.then(|| {
        let arguments = arguments.iter().map(|_| quote!(__any()));
        quote_spanned! {name.span()=>
            fn __any<T>() -> T { ::core::unreachable!() }
            fn __runs_on_any_worker(_: impl ::core::marker::Send) {}
            __runs_on_any_worker(#name(#(#arguments),*));
        }
    });
    quote!(const _: fn() = || { #result #future };)
}
