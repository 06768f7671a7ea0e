//! The config that a values file of the chart leads to.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Config;
use crate::input;
use crate::text::Quoted;

#[derive(Deserialize)]
struct Values {
    #[serde(default)]
    config: Config,
}

impl Config {
    /// Reads a config file or, if it has one of the chart's top-level keys, a values file.
    pub fn parse_config_or_values(file: &[u8], chart_values: &[u8]) -> Result<Self, input::Error> {
        let (written, defaults): (Map<_, _>, Map<_, _>) = (input::typed(file)?, input::typed(chart_values)?);
        let Some(known) = written.keys().find(|key| defaults.contains_key(*key)) else {
            return Self::parse(file);
        };
        if let Some(unknown) = written.keys().find(|key| !defaults.contains_key(*key) && *key != "global") {
            let line = input::documents(file)?.first().map(|document| document.line_of(unknown));
            let cause = format!(
                "\"{known}\" makes this a values file, but the chart has no value {}",
                Quoted(unknown)
            );
            return Err(input::Error { line, cause });
        }
        input::typed_over::<Values>(file, Value::Object(defaults))?.config.complete(file, "config.")
    }
}
