//! What the tests share with the services that they start, and the pages whose code is compiled.

pub mod script;

macro_rules! pages {
    ($($(#[$condition:meta])? $name:ident = $path:literal,)*) => {$(
        $(#[$condition])?
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    #[cfg(feature = "databases")]
    readme = "README.md",
    #[cfg(feature = "databases")]
    databases = "docs/databases.md",
    failures = "docs/failures.md",
    operations = "docs/operations.md",
    ordering = "docs/ordering.md",
    queues = "docs/queues.md",
    running = "docs/running.md",
    from_spring = "docs/from-spring.md",
    handlers = "docs/handlers.md",
    testing = "docs/testing.md",
    publishing = "docs/publishing.md",
    settings = "docs/settings.md",
    tuning = "docs/tuning.md",
}
