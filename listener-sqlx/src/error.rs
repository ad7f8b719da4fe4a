use listener_core::message::Failure;

/// Why a transaction, a migration or a write to the outbox failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DatabaseError {
    /// The pool's `acquire_timeout` passed.
    #[error(
        "no database connection became free in time: the database is away, or the pool is too small. Raise its \
         `max_connections`, or lower the listeners' `max-concurrency`"
    )]
    NoConnection,
    /// The tables could not be made.
    #[error(
        "the tables of rabbit-listener could not be created. Allow this database user to create tables, or run the \
         scripts of `rabbit_listener::database::migrations` as one who may"
    )]
    Migration(#[source] sqlx::Error),
    /// A statement failed, the handler went on, and PostgreSQL had already given the transaction up.
    #[error(
        "nothing was committed: a statement failed, and the handler returned no error. Return the error, or run a \
         statement that may fail in a savepoint (`tx.begin()`)"
    )]
    Aborted,
    /// The transaction was over before the handler was.
    #[error(
        "the transaction ended while the handler ran, so its later statements were each committed alone. Do not send \
         COMMIT or ROLLBACK through `Tx`, and return the error of a statement that rolls back"
    )]
    Ended,
    /// The database refused the commit.
    #[error("the commit failed")]
    Commit(#[source] sqlx::Error),
    /// No answer to the commit came.
    #[error("the commit got no answer, and may have taken effect")]
    CommitInDoubt(#[source] sqlx::Error),
    /// The message could never be sent, and would hold up its key.
    #[error("the message cannot go into the outbox: {0}")]
    Unsendable(String),
    /// Any other error of the database.
    #[error(transparent)]
    Sql(sqlx::Error),
}

impl DatabaseError {
    pub(crate) fn of_commit(error: sqlx::Error) -> Self {
        // Classes 08 and 57 report the end of the session, which can come after the commit has taken effect.
        let ends_session = |code: &str| code.len() == 5 && (code.starts_with("08") || code.starts_with("57P"));
        match error.as_database_error().map(|refusal| refusal.code()) {
            Some(code) if !code.as_deref().is_some_and(ends_session) => Self::Commit(error),
            _ => Self::CommitInDoubt(error),
        }
    }

    /// Whether one message of a batch could be the cause, so that smaller batches are worth trying.
    pub(crate) fn may_be_one_message(&self) -> bool {
        matches!(self, Self::Aborted | Self::Commit(_) | Self::Unsendable(_) | Self::Sql(sqlx::Error::Database(_)))
    }

    pub(crate) fn into_failure(self) -> Failure {
        match self {
            // After `Ended`, another attempt would repeat the statements that were committed alone.
            Self::Ended | Self::Unsendable(_) => Failure::permanent(self),
            _ => Failure::transient(self),
        }
    }
}

impl From<sqlx::Error> for DatabaseError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::NoConnection,
            other => Self::Sql(other),
        }
    }
}
