//! No password is printed.

use listener_config::Settings;

use crate::folder::Folder;

const SECRET: &str = "Zq9Xw7";

/// Every error, warning and value that reading this file can put before a person.
fn printed(folder: &Folder, name: &str, text: &str) -> String {
    folder.write(name, text);
    let describe = |settings: Settings| format!("{settings:?} {:?}", settings.overview());
    folder.read(name, &[]).map_or_else(|error| error.to_string(), describe)
}

#[test]
fn no_pair_of_slips_around_a_password_prints_it() {
    let files = [
        ("a.yml", "rabbitmq:\n  username: app\n  password: SECRET\n  port: 1\n"),
        ("a.yml", "spring.rabbitmq: {password: SECRET, port: 1}"),
        ("a.yml", "rabbitmq.url: amqp://app:SECRET@mq:1/shop"),
        ("a.toml", "[rabbitmq]\npassword = \"SECRET\"\nport = 1"),
        ("a.toml", "[rabbitmq]\npassword = SECRET"),
        ("a.properties", "spring.rabbitmq.password=SECRET"),
        ("a.properties", "rabbitmq.addresses=app:SECRET@mq"),
    ];
    let slips: Vec<_> = "|'|\"|\\|@|,|/|:|: |#|?|%|*|&|!|[|]|{|}|${| ".split('|').collect();
    let pairs = slips.iter().flat_map(|before| slips.iter().map(move |after| format!("{before}{SECRET}{after}")));
    let (folder, mut leaks) = (Folder::with(&[]), Vec::new());
    for password in pairs {
        for (name, pattern) in files {
            let text = pattern.replace("SECRET", &password);
            // That is a placeholder, and an error must name it.
            if !text.contains(&format!("${{{SECRET}}}")) && printed(&folder, name, &text).contains(SECRET) {
                leaks.push(text);
            }
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn a_password_that_lands_in_another_key_is_not_printed() {
    let folder = Folder::with(&[]);
    for (name, text) in [
        ("a.yml", "rabbitmq:\n  username: app\n    password:SECRET"),
        ("a.yml", "rabbitmq:\n  password:SECRET"),
        ("a.yml", "rabbitmq.host: amqp://app:SECRET@mq"),
        ("a.yml", "rabbitmq.virtual-host: amqp://app:SECRET@mq"),
        ("a.yml", "rabbitmq.pasword: SECRET"),
        ("a.yml", "rabbitmq: {admin.token: SECRET, ssl.key-store-password: SECRET, stream.password: SECRET}"),
        ("a.properties", "rabbitmq.username=app\\\nrabbitmq.password=SECRET"),
        ("a.properties", "spring.rabbitmq.password:SECRET\\u12"),
        ("a.properties", "spring.rabbitmq.password-SECRET"),
    ] {
        let printed = printed(&folder, name, &text.replace("SECRET", SECRET));
        assert!(!printed.contains(SECRET), "{text}\n{printed}");
    }
}
