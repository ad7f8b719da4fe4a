//! The servers that the tests share, and names that keep tests apart on them.

/// The URL of the shared broker, from `AMQP_URL`. Panics if that is unset.
pub fn amqp_url() -> String {
    required("AMQP_URL")
}

/// The URL of the shared PostgreSQL server, from `DATABASE_URL`. Panics if that is unset.
pub fn postgres_url() -> String {
    required("DATABASE_URL")
}

/// Whether the shared broker is a release before 4.0, which `TESTBED_BROKER` says.
pub fn is_rabbitmq_3() -> bool {
    std::env::var(crate::BrokerVersion::VARIABLE).is_ok_and(|version| version.starts_with("3."))
}

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!(
            "{variable} is not set. Run the tests with `cargo xtask test`, or start `cargo xtask servers --postgres` \
             and export what it prints."
        )
    })
}

/// `prefix` with a random ending, for a queue, exchange or database that no other test uses.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:012x}", fastrand::u64(..1 << 48))
}
