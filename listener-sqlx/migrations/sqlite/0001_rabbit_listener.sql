-- The tables of rabbit-listener, version 1. Running this twice does no harm. Times are seconds since 1970.

CREATE TABLE IF NOT EXISTS rabbit_listener_inbox (
    listener   TEXT NOT NULL,
    id         TEXT NOT NULL,
    handled_at REAL NOT NULL DEFAULT (unixepoch('subsec')),
    PRIMARY KEY (id, listener)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS rabbit_listener_inbox_age ON rabbit_listener_inbox (listener, handled_at);

CREATE TABLE IF NOT EXISTS rabbit_listener_newest (
    listener TEXT NOT NULL,
    key      TEXT NOT NULL,
    version  TEXT NOT NULL,
    PRIMARY KEY (key, listener)
) WITHOUT ROWID;

-- AUTOINCREMENT, because a slow relay deletes by id, and must not hit a later message that was given the same one.
CREATE TABLE IF NOT EXISTS rabbit_listener_outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    key         TEXT NOT NULL,
    exchange    TEXT NOT NULL,
    routing_key TEXT NOT NULL,
    mandatory   INTEGER NOT NULL,
    properties  TEXT NOT NULL,
    created_at  REAL NOT NULL DEFAULT (unixepoch('subsec')),
    attempts    INTEGER NOT NULL DEFAULT 0,
    retry_at    REAL,
    last_error  TEXT,
    body        BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS rabbit_listener_outbox_waiting ON rabbit_listener_outbox (retry_at)
    WHERE retry_at IS NOT NULL;

CREATE TABLE IF NOT EXISTS rabbit_listener_leases (
    name       TEXT PRIMARY KEY,
    holder     TEXT NOT NULL,
    expires_at REAL NOT NULL
);

CREATE TABLE IF NOT EXISTS rabbit_listener_migrations (version INTEGER PRIMARY KEY);
INSERT INTO rabbit_listener_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
