//! A batch fetcher that stays inside servers' limits, keeps what it got through any crash, and says
//! exactly what is missing and why.
//!
//! Data goes one way: input → store → schedule → transport → judge → store → output.

mod body;
mod browser;
#[doc(hidden)]
pub mod cli;
mod clock;
mod database;
mod digest;
mod discover;
mod engine;
mod error;
mod gateway;
mod input;
mod job;
mod judge;
mod ledger;
mod observe;
mod output;
mod pdf;
mod policy;
mod postgres;
mod settings;
mod store;
mod transport;

#[doc(hidden)]
pub use pdf::serve_if_asked as serve_pdf_if_asked;
