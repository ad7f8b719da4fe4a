use serde::{Deserialize, Serialize};

/// The body of every message. It tells the handler what to do.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Order {
    pub id: u32,
    pub key: u32,
    /// How long a call takes.
    pub millis: u32,
    /// How many calls fail before one succeeds.
    pub fails: u8,
    /// When it was published, in microseconds since 1970; zero unless latency is measured.
    pub sent: u64,
    pub text: String,
}

/// The length of an order's JSON without its text, give or take a few digits.
const BARE_SIZE: usize = 60;

impl Order {
    /// An order that takes no time, and whose JSON has about `size` bytes.
    pub fn new(id: u32, size: usize) -> Self {
        Self { id, text: "x".repeat(size.saturating_sub(BARE_SIZE)), ..Self::default() }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an order has only numbers and text")
    }

    /// Reads the id from the start of an order's JSON, for handlers that do not decode it.
    pub fn id_in(json: &[u8]) -> u32 {
        let digits = json[r#"{"id":"#.len()..].iter().take_while(|byte| byte.is_ascii_digit());
        digits.fold(0, |id, digit| id * 10 + u32::from(digit - b'0'))
    }
}
