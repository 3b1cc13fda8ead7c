//! The command line: one file a subcommand.

mod arguments;
mod check;
mod completions;
mod console;
mod demo;
mod dry_run;
mod explain;
mod export;
mod get;
mod limits;
mod mcp;
mod refresh;
mod report;
mod retry;
mod run;
mod session;
mod signals;
mod status;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use forbear_common::error::{Context, Result};

use self::arguments::JobArgument;
use self::console::{Logging, note};
use crate::output::status::JobResult;

/// Fetches a batch of URLs as fast as the servers' limits allow, keeps what it got through any
/// crash, and says what is missing and why.
#[derive(Debug, Parser)]
#[command(name = "forbear", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    job: JobArgument,
    #[command(flatten)]
    logging: Logging,
}

const AFTER_HELP: &str = "\
Example:
  forbear run urls.txt --expect Price -o pages.jsonl

Exit codes:
  0    every required item has a usable document
  1    a required item has none, or its refresh failed; `forbear retry` may help
  2    usage, configuration or storage error
  75   a required item is deferred; `forbear run` again later
  130  stopped by SIGINT (143 by SIGTERM), with everything recorded";

#[derive(Debug, Subcommand)]
enum Command {
    /// Take inputs into the job and work it; without inputs, resume it
    Run(run::Arguments),
    /// Print one body, under the same limits, retries and rules; keep nothing
    Get(get::Arguments),
    /// Show the verdict, and what is unresolved; works during a run
    Status(status::Arguments),
    /// Tell one item's attempts in plain words, and the next action
    Explain(explain::Arguments),
    /// Write one record for each item
    Export(export::Arguments),
    /// Write one offline HTML page: the verdict, causes, charts and searchable items
    Report(report::Arguments),
    /// Work exhausted items again, or those of a state or reason
    Retry(retry::Arguments),
    /// Judge stored bodies again under the current rules; send nothing
    Check(check::Arguments),
    /// Ask whether accepted documents have changed, the longest unchecked first
    Refresh(refresh::Arguments),
    /// Show what all processes know of each host and quota: holds, ceilings, learned limits
    Limits(limits::Arguments),
    /// Run a real job against a built-in troubled site on loopback
    Demo,
    /// Serve an AI agent over MCP, on standard input and output
    Mcp(mcp::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
    /// Print the man page
    Man(completions::ManArguments),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Error = 2,
    Unfinished = 75,
    Interrupted = 130,
    Terminated = 143,
}

impl From<JobResult> for Exit {
    fn from(standing: JobResult) -> Exit {
        match standing {
            JobResult::Done => Exit::Done,
            JobResult::Unfinished => Exit::Unfinished,
            JobResult::Failed => Exit::Failed,
        }
    }
}

pub fn main() -> ExitCode {
    let exit = match execute(Cli::parse()) {
        Ok(exit) => exit,
        Err(error) if error.is_closed_pipe() => Exit::Done,
        Err(error) => {
            note!("error: {error:#}");
            Exit::Error
        }
    };
    ExitCode::from(exit as u8)
}

fn execute(Cli { command, job, logging }: Cli) -> Result<Exit> {
    logging.install();
    let runtime = tokio::runtime::Runtime::new().context(|| "cannot start")?;
    let exit = runtime.block_on(async {
        signals::survive_file_size_limit()?;
        match command {
            Command::Run(arguments) => run::execute(arguments, &job).await,
            Command::Get(arguments) => get::execute(arguments).await,
            Command::Status(arguments) => status::execute(arguments, &job).await,
            Command::Explain(arguments) => explain::execute(arguments, &job).await,
            Command::Export(arguments) => export::execute(arguments, &job).await,
            Command::Report(arguments) => report::execute(arguments, &job).await,
            Command::Retry(arguments) => retry::execute(arguments, &job).await,
            Command::Check(arguments) => check::execute(arguments, &job).await,
            Command::Refresh(arguments) => refresh::execute(arguments, &job).await,
            Command::Limits(arguments) => limits::execute(arguments, &job).await,
            Command::Demo => demo::execute().await,
            Command::Mcp(arguments) => mcp::execute(arguments).await,
            Command::Completions(arguments) => completions::execute(arguments),
            Command::Man(arguments) => completions::man(arguments),
        }
    });
    // A read of standard input or a look-up of a name cannot be cancelled, and is not waited for.
    runtime.shutdown_background();
    exit
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_manual_names_every_command_and_flag() {
        let manual =
            [include_str!("../../docs/commands.md"), include_str!("../../docs/settings.md")].concat();
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let flags = command
                .get_arguments()
                .filter_map(|argument| argument.get_long())
                .map(|long| format!("--{long}"));
            for name in flags.chain([format!("`{}", command.get_name())]) {
                assert!(manual.contains(&name), "the manual lacks {name}");
            }
        }
    }
}
