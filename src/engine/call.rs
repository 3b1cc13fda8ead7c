//! A call to the store that goes on while the event loop does other work.

use std::future::pending;

use forbear_common::error::Result;
use futures_util::future::BoxFuture;

/// Holds at most one call. The call makes progress only while [`PendingCall::result`] is polled.
pub struct PendingCall<T>(Option<BoxFuture<'static, Result<T>>>);

impl<T> PendingCall<T> {
    pub fn none() -> PendingCall<T> {
        PendingCall(None)
    }

    pub fn start(&mut self, call: impl Future<Output = Result<T>> + Send + 'static) {
        self.0 = Some(Box::pin(call));
    }

    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    /// Waits for the call, or for ever if there is none. It is safe to cancel.
    pub async fn result(&mut self) -> Result<T> {
        let Some(call) = &mut self.0 else { return pending().await };
        let result = call.await;
        self.0 = None;
        result
    }
}
