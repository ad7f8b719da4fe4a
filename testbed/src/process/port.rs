use std::{
    fmt,
    net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket},
};

use anyhow::{Context, Result};

/// A free loopback TCP port that no other testbed picks while this value lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    // The UDP port of the same number is the reservation: other processes see it, and TCP stays free.
    _reservation: UdpSocket,
}

impl Port {
    /// Picks a port below the ephemeral range, where no outgoing connection takes it while its server is down.
    pub fn reserve() -> Result<Self> {
        let attempt = |number| {
            let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _reservation: reservation })
        };
        (0..100).find_map(|_| attempt(fastrand::u16(26_000..32_000))).context("found no free port on 127.0.0.1")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    pub(crate) fn is_open(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(formatter)
    }
}
