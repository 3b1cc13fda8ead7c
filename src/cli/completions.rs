//! `forbear completions` and `forbear man`

use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use forbear_common::error::{Context, Result};

use super::console::print;
use super::{Cli, Exit};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The shell to print a script for
    shell: Shell,
}

#[derive(Debug, clap::Args)]
pub struct ManArguments {
    /// Write that page, and one for each command, into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn execute(Arguments { shell }: Arguments) -> Result<Exit> {
    // The generator panics if a write fails, so it does not get standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "forbear", &mut script);
    show(&script)
}

pub fn man(ManArguments { output }: ManArguments) -> Result<Exit> {
    let Some(folder) = output else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page).context(|| "cannot make the man page")?;
        return show(&page);
    };
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
        .context(|| format!("cannot write man pages to {}", folder.display()))?;
    Ok(Exit::Done)
}

fn show(text: &[u8]) -> Result<Exit> {
    print(format_args!("{}", String::from_utf8_lossy(text)))?;
    Ok(Exit::Done)
}
