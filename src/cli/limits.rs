//! `forbear limits`

use std::cmp::Reverse;
use std::path::Path;

use forbear_common::clock::system_time;
use forbear_common::error::{Context, Result, bail};
use forbear_core::Time;
use forbear_core::scope::ScopeState;
use forbear_limiter::ledger::SqliteLedgerHandle;
use url::Url;

use super::Exit;
use super::arguments::{ConfigArgument, JobArgument};
use super::console::{note, print};
use crate::model::redact::mask_malformed;
use crate::output::Printable;
use crate::output::limits::Limits;
use crate::settings::{Layer, LedgerLocation, QUOTA_PREFIX};

const MAX_SUGGESTED: usize = 5;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Drop what was learned of a scope: its name, a URL on its host, or a quota's name. A hold stands
    #[arg(long, value_name = "SCOPE")]
    forget: Option<String>,
    /// Lift a scope's hold, although its server asked for the wait
    #[arg(long, value_name = "SCOPE")]
    release: Option<String>,
    /// The ledger's file or postgres:// address [default: in the user's state folder] [env: FORBEAR_LEDGER]
    #[arg(long, value_name = "PATH")]
    ledger: Option<String>,
    #[command(flatten)]
    config: ConfigArgument,
}

/// Every scope, and the time on the ledger's clock.
type Survey = (Vec<(String, ScopeState)>, Time);
type Change = fn(&mut ScopeState, Time);

pub async fn execute(arguments: Arguments, job: &JobArgument) -> Result<Exit> {
    let place = match (arguments.place()?, job.address()?) {
        #[cfg(feature = "postgres")]
        (place, Some(database)) => place.for_job_in(&database),
        (place, _) => place,
    };
    let (shown, (states, now)) = match (&place, place.path()?) {
        #[cfg(feature = "postgres")]
        (LedgerLocation::Postgres(address), _) => {
            (Some(address.to_string().into()), arguments.consult_database(address).await?)
        }
        (_, Some(path)) if path.exists() => (Some(path.clone()), arguments.consult_file(&path).await?),
        _ if let Some(scope) = arguments.forget.as_ref().or(arguments.release.as_ref()) => {
            bail!("there is no ledger, and so no scope {} in it", mask_malformed(scope))
        }
        (_, Some(path)) if !arguments.json => {
            print(format_args!(
                "There is no ledger at {} yet; the first request creates it.\n",
                path.display()
            ))?;
            return Ok(Exit::Done);
        }
        (_, path) => (path, (Vec::new(), system_time())),
    };
    let limits = Limits::new(shown, states, now);
    if arguments.json { print(format_args!("{:#}\n", limits.json())) } else { print(limits) }?;
    Ok(Exit::Done)
}

impl Arguments {
    fn place(&self) -> Result<LedgerLocation> {
        let flags = Layer { ledger: self.ledger.clone(), ..Layer::default() };
        let file = self.config.read()?.unwrap_or_default();
        LedgerLocation::choose(&flags, &file, &|name| std::env::var(name).ok())
    }

    async fn consult_file(&self, path: &Path) -> Result<Survey> {
        let clerk = SqliteLedgerHandle::start(path.to_owned())?;
        let unusable = || format!("cannot use the ledger {}", path.display());
        let read = async || clerk.call(|file| Ok((file.scopes()?, system_time()))).await.context(unusable);
        let change = async |name: &str, change: Change| {
            let name = name.to_owned();
            clerk.call(move |file| file.change(&name, change)).await.context(unusable)
        };
        self.consult(read, change).await
    }

    #[cfg(feature = "postgres")]
    async fn consult_database(&self, address: &forbear_common::db::postgres::Address) -> Result<Survey> {
        let line = forbear_limiter::ledger::PostgresLedgerHandle::start(address.clone())?;
        let unusable = || format!("cannot use the ledger {address}");
        let read = async || line.scopes().await.context(unusable);
        let change = async |name: &str, change: Change| line.change(name, change).await.context(unusable);
        self.consult(read, change).await
    }

    /// Makes the changes that were asked for, and returns every scope as it then is.
    async fn consult(
        &self,
        read: impl AsyncFn() -> Result<Survey>,
        change: impl AsyncFn(&str, Change) -> Result<()>,
    ) -> Result<Survey> {
        let (states, now) = read().await?;
        let names: Vec<_> = states.iter().map(|(name, _)| name.as_str()).collect();
        let named = |typed: &Option<String>| typed.as_deref().map(|typed| find(typed, &names)).transpose();
        let (forget, release) = (named(&self.forget)?, named(&self.release)?);
        if let Some(name) = forget {
            change(name, |state, _| state.forget()).await?;
            note!("Forgot what was learned of {}.", Printable(name));
        }
        if let Some(name) = release {
            change(name, ScopeState::release).await?;
            note!("Released {}.", Printable(name));
        }
        if forget.or(release).is_some() { read().await } else { Ok((states, now)) }
    }
}

/// The scope that a person means.
fn find<'a>(typed: &str, names: &[&'a str]) -> Result<&'a str> {
    let urls = match typed.contains("://") {
        true => vec![typed.to_owned()],
        false => vec![format!("https://{typed}"), format!("http://{typed}")],
    };
    let origins = urls.iter().filter_map(|url| Some(Url::parse(url).ok()?.origin().ascii_serialization()));
    let mut meanings = [typed.to_owned(), format!("{QUOTA_PREFIX}{typed}")].into_iter().chain(origins);
    if let Some(name) = meanings.find_map(|meant| names.iter().find(|name| **name == meant)) {
        return Ok(name);
    }
    let mut near = names.to_vec();
    near.sort_by_cached_key(|name| (Reverse(likeness(typed, name)), name.len()));
    let near: String =
        near.iter().take(MAX_SUGGESTED).map(|name| format!("\n  {}", Printable(name))).collect();
    let lead = if near.is_empty() { "" } else { "; the nearest are:" };
    bail!("the ledger has no scope {}{lead}{near}", mask_malformed(typed))
}

/// How many runs of three letters in `typed` are also in `name`.
fn likeness(typed: &str, name: &str) -> usize {
    let is_in_name = |run: &&[u8]| name.as_bytes().windows(3).any(|other| other.eq_ignore_ascii_case(run));
    typed.as_bytes().windows(3).filter(is_in_name).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] =
        ["http://old.test", "https://shop.test", "https://shop.test/api/", "quota:catalog"];

    #[test]
    fn a_scope_goes_by_its_name_a_url_on_its_host_or_its_quota() {
        for (typed, name) in [
            ("https://shop.test/api/", "https://shop.test/api/"),
            ("https://SHOP.test:443/p/1?x", "https://shop.test"),
            ("old.test", "http://old.test"),
            ("catalog", "quota:catalog"),
        ] {
            assert_eq!(find(typed, &NAMES).unwrap(), name);
        }
    }

    #[test]
    fn an_unknown_scope_gets_the_nearest_name_first() {
        let error = find("catalogue", &NAMES).unwrap_err().to_string();
        assert_eq!(error.lines().nth(1), Some("  quota:catalog"));
    }
}
