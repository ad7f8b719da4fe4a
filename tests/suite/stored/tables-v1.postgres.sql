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

-- Rows as version 1 writes them. The ids are dated ahead, so that they are never pruned.

INSERT INTO rabbit_listener_inbox (listener, id, handled_at) VALUES
    ('stored', 'p-1', '3000-01-01 00:00:00+00'),
    ('stored', 'a%2Cb%231%25%00', '3000-01-01 00:00:00+00'),
    ('stored', '%sha256:02d7160d77e18c6447be80c2e355c7ed4388545271702c50253b0914c65ce5fe', '3000-01-01 00:00:00+00');

INSERT INTO rabbit_listener_newest (listener, key, version) VALUES ('stored', 'D-AIMA', '00000000000000000042.000000000');

INSERT INTO rabbit_listener_outbox (key, exchange, routing_key, mandatory, properties, body, attempts, retry_at, last_error)
VALUES
    ('account-1', '', 'receipt.queue', true,
     '{"content_type":"application/json","persistent":true,"message_id":"r-1","type":"Receipt","headers":{"tenant":"acme","version":["i32",3]}}',
     '\x7b7d', 2, '2024-01-05 12:00:00+00', 'no confirm came in time'),
    ('account-1', '', 'receipt.queue', true, '{"persistent":false,"message_id":"r-2","headers":{}}', '\x00ff', 0, NULL, NULL);
