//! A blocking client that writes frames by hand, for the messages that no library will send or read.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use lapin::uri::AMQPUri;

use crate::{PATIENCE, amqp_url};

/// A message as bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawMessage {
    /// The routing key.
    pub routing_key: Vec<u8>,
    /// The property flags and the properties that they announce, as they travel.
    pub properties: Vec<u8>,
    /// A body that fits one frame.
    pub body: Vec<u8>,
}

/// A connection to the shared broker, with one channel. It panics at anything unexpected.
pub struct RawClient(TcpStream);

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;

impl RawClient {
    /// Connects, with no heartbeat, and turns on confirms.
    pub fn connect() -> Self {
        let AMQPUri { authority, vhost, .. } = amqp_url().parse().expect("AMQP_URL is a URL");
        let mut client = Self(TcpStream::connect((authority.host, authority.port)).expect("the broker listens"));
        client.0.set_read_timeout(Some(PATIENCE)).and(client.0.set_nodelay(true)).expect("a socket takes options");
        client.0.write_all(b"AMQP\0\0\x09\x01").expect("the broker reads");
        client.read();
        let login = format!("\0{}\0{}", authority.userinfo.username, authority.userinfo.password);
        let start_ok = [Self::long(b""), Self::short(b"PLAIN"), Self::long(login.as_bytes()), Self::short(b"en_US")];
        client.send(0, [10, 11], &start_ok.concat());
        let channel_max_and_frame_max = client.read()[4..10].to_vec();
        client.send(0, [10, 31], &[channel_max_and_frame_max, vec![0, 0]].concat());
        client.call(0, [10, 40], &[Self::short(vhost.as_bytes()), vec![0, 0]].concat());
        client.call(1, [20, 10], &[0]);
        client.call(1, [85, 10], &[0]);
        client
    }

    /// Publishes a mandatory message, and waits for its confirm.
    pub fn publish(&mut self, exchange: &str, RawMessage { routing_key, properties, body }: &RawMessage) {
        self.send(
            1,
            [60, 40],
            &[vec![0, 0], Self::short(exchange.as_bytes()), Self::short(routing_key), vec![1]].concat(),
        );
        self.write(HEADER, 1, &[&[0, 60, 0, 0], &(body.len() as u64).to_be_bytes()[..], properties].concat());
        if !body.is_empty() {
            self.write(BODY, 1, body);
        }
        self.expect([60, 80]);
    }

    /// Removes and returns the first message of a queue that has one.
    pub fn take(&mut self, queue: &str) -> RawMessage {
        let get_ok = self.call(1, [60, 70], &[vec![0, 0], Self::short(queue.as_bytes()), vec![1]].concat());
        let exchange = &get_ok[9..];
        let key = &exchange[1 + usize::from(exchange[0])..];
        let header = self.read();
        let body = if header[4..12] == [0; 8] { Vec::new() } else { self.read() };
        RawMessage { routing_key: key[1..][..key[0].into()].to_vec(), properties: header[12..].to_vec(), body }
    }

    /// `bytes` after a length of one byte, as names and properties travel.
    pub fn short(bytes: &[u8]) -> Vec<u8> {
        [&[bytes.len().try_into().expect("it fits a short string")], bytes].concat()
    }

    /// `bytes` after a length of four bytes, as tables and their texts travel.
    pub fn long(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    /// A method's answer has the next number.
    fn call(&mut self, channel: u8, [class, method]: [u8; 2], arguments: &[u8]) -> Vec<u8> {
        self.send(channel, [class, method], arguments);
        self.expect([class, method + 1])
    }

    fn send(&mut self, channel: u8, [class, method]: [u8; 2], arguments: &[u8]) {
        self.write(METHOD, channel, &[&[0, class, 0, method], arguments].concat());
    }

    fn expect(&mut self, [class, method]: [u8; 2]) -> Vec<u8> {
        let payload = self.read();
        let arguments = payload.strip_prefix(&[0, class, 0, method]);
        arguments.unwrap_or_else(|| panic!("expected {class}.{method}, and got {}", payload.escape_ascii())).to_vec()
    }

    fn write(&mut self, kind: u8, channel: u8, payload: &[u8]) {
        self.0
            .write_all(&[vec![kind, 0, channel], Self::long(payload), vec![0xce]].concat())
            .expect("the broker reads");
    }

    fn read(&mut self) -> Vec<u8> {
        let mut prefix = [0; 7];
        self.0.read_exact(&mut prefix).expect("the broker answers");
        let [_, _, _, length @ ..] = prefix;
        let mut payload = vec![0; u32::from_be_bytes(length) as usize + 1];
        self.0.read_exact(&mut payload).expect("the broker sends whole frames");
        payload.pop();
        payload
    }
}
