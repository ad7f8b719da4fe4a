-- The tables of rabbit-listener, version 1. Running this twice does no harm.

CREATE TABLE IF NOT EXISTS rabbit_listener_inbox (
    listener   text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    handled_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (id, listener)
);
CREATE INDEX IF NOT EXISTS rabbit_listener_inbox_age ON rabbit_listener_inbox (listener, handled_at);

CREATE TABLE IF NOT EXISTS rabbit_listener_newest (
    listener text COLLATE "C" NOT NULL,
    key      text COLLATE "C" NOT NULL,
    version  text COLLATE "C" NOT NULL,
    PRIMARY KEY (key, listener)
);

CREATE TABLE IF NOT EXISTS rabbit_listener_outbox (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key         text COLLATE "C" NOT NULL,
    exchange    text NOT NULL,
    routing_key text NOT NULL,
    mandatory   boolean NOT NULL,
    properties  text NOT NULL,
    body        bytea NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    attempts    bigint NOT NULL DEFAULT 0,
    retry_at    timestamptz,
    last_error  text
);
CREATE INDEX IF NOT EXISTS rabbit_listener_outbox_waiting ON rabbit_listener_outbox (retry_at)
    WHERE retry_at IS NOT NULL;

CREATE TABLE IF NOT EXISTS rabbit_listener_leases (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE IF NOT EXISTS rabbit_listener_migrations (version bigint PRIMARY KEY);
INSERT INTO rabbit_listener_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
