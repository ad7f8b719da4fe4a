//! The console in a browser, used as a person would: by the words on the screen, and by keyboard.

use std::{env, fs, path::Path};

use fantoccini::{
    Client, ClientBuilder,
    actions::{InputSource, KeyAction, KeyActions},
    key::Key,
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use testbed::{Chromedriver, PATIENCE, Port};
use tokio::time::{Duration, Instant, sleep};

pub(crate) struct Console {
    browser: Client,
    _driver: Chromedriver,
}

impl Console {
    pub(crate) async fn open(port: &Port, path: &str) -> Self {
        let driver = Chromedriver::start().unwrap();
        let mut options = json!({ "args": driver.arguments() });
        driver.browser().into_iter().for_each(|program| options["binary"] = json!(program));
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".to_owned(), options)].into_iter().collect());
        let console = Self { browser: builder.connect(&driver.url()).await.unwrap(), _driver: driver };
        console.resize(1360, 900).await;
        console.browser.goto(&format!("http://127.0.0.1:{port}{path}")).await.unwrap();
        console
    }

    pub(crate) async fn resize(&self, width: u32, height: u32) {
        self.browser.set_window_size(width, height).await.unwrap();
    }

    pub(crate) async fn read(&self, expression: &str) -> Value {
        self.browser.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    async fn until(&self, expression: &str) {
        let deadline = Instant::now() + PATIENCE;
        while self.read(expression).await != true {
            if Instant::now() > deadline {
                self.screenshot("failure").await;
                panic!("never true: {expression}\nThe page reads: {}", self.read("document.body.innerText").await);
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// Waits until the text is visible.
    pub(crate) async fn sees(&self, text: &str) {
        self.until(&format!("document.body.innerText.replace(/\\s+/g, ' ').includes({})", json!(text))).await;
    }

    /// Presses Tab until the focus is on the control whose label starts so.
    async fn tab_to(&self, label: &str) {
        let is_it =
            format!("(it => (it.ariaLabel ?? it.name ?? '' ) === {0} || it.innerText.startsWith({0}))", json!(label));
        let controls =
            "[...(document.querySelector('dialog') ?? document).querySelectorAll('a, button:enabled, input, summary')]";
        self.until(&format!("{controls}.some({is_it})")).await;
        for _ in 0..100 {
            if self.read(&format!("{controls}.filter({is_it}).includes(document.activeElement)")).await == true {
                return;
            }
            self.keys([Key::Tab.into()]).await;
        }
        panic!("the keyboard does not reach {label:?}");
    }

    pub(crate) async fn press(&self, label: &str) {
        self.tab_to(label).await;
        self.keys([Key::Enter.into()]).await;
    }

    /// Replaces the text of a field, and submits its form.
    pub(crate) async fn enter(&self, field: &str, text: &str) {
        self.tab_to(field).await;
        self.read("document.activeElement.select()").await;
        self.keys(text.chars().chain([Key::Enter.into()])).await;
    }

    async fn keys(&self, keys: impl IntoIterator<Item = char>) {
        let strokes = keys.into_iter().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        self.browser.perform_actions(strokes.fold(KeyActions::new("keys".into()), InputSource::then)).await.unwrap();
    }

    pub(crate) async fn screenshot(&self, name: &str) {
        let folder = env::var("SCREENSHOTS").expect("run this with `cargo xtask browser`");
        fs::write(Path::new(&folder).join(format!("{name}.png")), self.browser.screenshot().await.unwrap()).unwrap();
    }
}
