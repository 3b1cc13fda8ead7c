//! `forbear mcp`: runs the MCP server until its client leaves or a signal comes.

use std::sync::Arc;

use forbear_common::error::Result;

use super::arguments::SettingsArgs;
use super::{Exit, signals};
use crate::mcp::{Tools, serve};

#[derive(Debug, clap::Args)]
pub struct McpArgs {
    /// Let callers reach private and loopback addresses
    #[arg(long)]
    allow_private: bool,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub async fn execute(McpArgs { allow_private, settings }: McpArgs) -> Result<Exit> {
    let tools = Arc::new(Tools::new(settings.given()?, allow_private)?);
    let signal = signals::listen()?;
    let exit = tokio::select! {
        result = serve(tools.clone()) => result.map(|()| Exit::Done),
        Ok(exit) = signal => Ok(exit),
    };
    tools.close().await;
    exit
}
