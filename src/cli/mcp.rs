//! `forbear mcp`

use std::sync::Arc;

use forbear_common::error::{Context, Result};
use rmcp::ServiceExt;

use super::arguments::SettingsArguments;
use super::{Exit, signals};
use crate::mcp::{Server, Tools};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Let callers reach private and loopback addresses
    #[arg(long)]
    allow_private: bool,
    #[command(flatten)]
    settings: SettingsArguments,
}

pub async fn execute(Arguments { allow_private, settings }: Arguments) -> Result<Exit> {
    let tools = Arc::new(Tools::new(settings.given()?, allow_private)?);
    let signal = signals::listen()?;
    let serve = async {
        let pipes = (tokio::io::stdin(), tokio::io::stdout());
        let service = Server(tools.clone()).serve(pipes).await.context(|| "no MCP client began a session")?;
        service.waiting().await.context(|| "the MCP session failed").map(|_| Exit::Done)
    };
    let exit = tokio::select! {
        exit = serve => exit,
        Ok(exit) = signal => Ok(exit),
    };
    tools.close().await;
    exit
}
