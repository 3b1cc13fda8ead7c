//! One request and its response, by HTTP, a gateway or the browser, and the rules for what may be sent.

pub mod address;
pub mod browser;
pub mod cookies;
pub mod gateway;
pub mod http;
pub mod inherit;
pub mod redirect;
