//! Checks how settings are merged, saved and refused.

mod credentials;
mod file;
mod merging;
mod pacing;
mod quotas;

use super::*;

fn layer(toml: &str) -> Layer {
    toml::from_str(toml).unwrap()
}

fn resolve(flags: &str, file: Option<&str>, remembered: &SavedSettings) -> Result<Settings> {
    let given = GivenSettings { flags: layer(flags), file: file.map(layer), ..GivenSettings::default() };
    let stored = serde_json::from_str(&serde_json::to_string(remembered).unwrap()).unwrap();
    Settings::resolve(given, stored, &|name| (name == "TOKEN").then(|| "hunter2-secret".to_owned()))
}

fn of_file(file: &str) -> Result<Settings> {
    resolve("", Some(file), &SavedSettings::default())
}

/// The settings of the job's next run, if that is given no flags and no file.
fn resumed(earlier: &Settings) -> Result<Settings> {
    resolve("", None, &earlier.to_saved())
}

fn url(text: &str) -> Url {
    text.parse().unwrap()
}
