//! The project's commands. Each does all of its own set-up.

mod bench;
mod browser;
mod cargo;
mod chaos;
mod demo;
mod interop;
mod payments;
mod servers;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Run a payments service through a burst, a retry and a dead letter, on a private RabbitMQ
    Demo(demo::Options),
    /// Run every test against a private RabbitMQ and PostgreSQL, or those at AMQP_URL and DATABASE_URL
    Test(test::Options),
    /// Test the console in headless Chromium, and take screenshots of it
    Browser(browser::Options),
    /// Book payments on PostgreSQL with two instances that keep being killed, and check every balance
    Payments(payments::Options),
    /// Run a three-node cluster and three consumers through seeded faults, and account for every message
    Chaos(chaos::Options),
    /// Run our service beside a Spring Boot one and a pika client. It needs Maven, a JDK and Python
    Interop,
    /// Run a private RabbitMQ until Ctrl-C, for running single tests by hand
    Servers(servers::Options),
    /// Measure the product beside its peers on a private RabbitMQ, and write docs/performance.md
    Bench(bench::Options),
}

fn main() -> std::process::ExitCode {
    let result = match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Browser(options) => browser::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Payments(options) => payments::run(&options),
        Task::Chaos(options) => chaos::run(&options),
        Task::Interop => interop::run(),
        Task::Servers(options) => servers::run(&options),
        Task::Bench(options) => bench::run(&options),
    };
    match result {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            std::process::ExitCode::FAILURE
        }
    }
}
