//! What the services must print. A new scenario is a send on one side, a listener on the other, and a row here.

const ORDER: &[&str] = &["A-1 Zoë € 1250"];
const BATCH: &[&str] = &["B-1 Zoë € 1", "B-2 Zoë € 2", "B-3 Zoë € 3"];
const PRICE: &[&str] = &["Price[id=A-1, cents=2500]"];
/// `max-retries: 4` in application.yml.
const FIVE_CALLS: &[&str] = &["call"; 5];

/// Each scenario's name, and all that is seen under that name, in order.
pub(super) const SCENARIOS: &[(&str, &[&str])] = &[
    ("from Spring: JSON", ORDER),
    ("from Spring: text", &["Grüße €", "Grüße"]),
    ("from Spring: typed headers", &["(Some(7), Some(true), Some(-12.5)) Some(1700000000) Some(2000)"]),
    ("from Spring: type headers", &["placed A-1", "cancelled A-2", "other interop.Service$Order"]),
    ("from Spring: gzip", ORDER),
    ("from Spring: deflate", ORDER),
    ("from Spring: producer batch", BATCH),
    ("from Spring: compressed producer batch", BATCH),
    ("from Spring: RPC by direct reply-to", PRICE),
    ("from Spring: RPC by a temporary queue", PRICE),
    ("from Spring: a reply with no address", &["call"]),
    (
        "from Spring: zip is refused",
        &["the body is encoded as \"zip\", which is neither gzip, deflate nor a known charset"],
    ),
    (
        "from Spring: a Java object is refused",
        &["the body is a Java-serialised object (application/x-java-serialized-object), which only Java can read. \
           Give the producer a JSON message converter."],
    ),
    ("to Spring: JSON", ORDER),
    ("to Spring: text", &["Grüße €"]),
    ("to Spring: type headers", &["placed A-1", "cancelled A-2"]),
    ("to Spring: gzip", ORDER),
    ("to Spring: deflate", ORDER),
    ("to Spring: producer batch", &[ORDER[0]; 2]),
    ("to Spring: dead letter of a compressed batch", &["B-1 not today", "B-2 not today", "B-3 not today"]),
    ("to Spring: RPC", &["A-1 3750"]),
    ("one trace: from Spring into our handler", &["the same trace"]),
    ("one trace: and back to Spring", &["a child of our span"]),
    ("one file: retries in Rust", FIVE_CALLS),
    ("one file: retries in Spring", FIVE_CALLS),
    ("pika: direct reply-to", &["200 of 200 right"]),
    ("Spring itself: a reply with no address", FIVE_CALLS),
    ("Spring itself: heartbeat and connection timeout", &["60 s, 60000 ms"]),
    ("Spring itself: MAX_CONCURRENCY in the environment", &["9"]),
    ("Spring itself: max-attempts", &["3 retries"]),
    ("Spring itself: concurrency 5 under a maximum of 9", &["5-9"]),
    ("Spring itself: content_encoding identity", &["refused"]),
];
