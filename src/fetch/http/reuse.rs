//! Tells whether a request met a connection that its server was giving up.

use std::cell::Cell;

use http::header::CONNECTION;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::client::legacy::{Error, ResponseFuture};

use super::failure;

tokio::task_local! {
    /// The client opens a connection in the task of the request that will use it. If that request finds an
    /// idle one first, the client finishes the new one in another task.
    static HAS_OPENED_CONNECTION: Cell<bool>;
}

/// Makes a new connection known to [`send`].
pub(super) fn note_opened() {
    let _ = HAS_OPENED_CONNECTION.try_with(|has_opened| has_opened.set(true));
}

/// Sends a request. The flag is that of [`super::Exchange::is_stale`].
pub(super) async fn send(sending: ResponseFuture) -> (Result<Response<Incoming>, Error>, bool) {
    let sending = async {
        let result = sending.await;
        let is_reused = !HAS_OPENED_CONNECTION.with(Cell::get);
        let is_stale = match result.as_ref().map(|response| (response.status(), response.headers())) {
            // Another connection may lead to a server that does answer for this host (RFC 9110, 15.5.20).
            Ok((StatusCode::MISDIRECTED_REQUEST, _)) => true,
            Ok((status, headers)) => is_reused && is_idle_timeout(status, headers),
            Err(error) => failure::is_unprocessed(error) || (is_reused && failure::is_connection_lost(error)),
        };
        (result, is_stale)
    };
    HAS_OPENED_CONNECTION.scope(Cell::new(false), sending).await
}

/// Some servers send a 408 as they close an idle connection, and it can cross a request on its way.
fn is_idle_timeout(status: StatusCode, headers: &HeaderMap) -> bool {
    status == StatusCode::REQUEST_TIMEOUT
        && headers.get(CONNECTION).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"close"))
}
