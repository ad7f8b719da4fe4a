//! `Tx`, the inbox, newest-wins and the outbox, on RabbitMQ with PostgreSQL and SQLite.

mod crashes;
mod inbox;
mod newest;
mod outbox;
mod rig;
mod tables;
mod transactions;
