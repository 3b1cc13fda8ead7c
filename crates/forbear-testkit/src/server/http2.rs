//! The same replies over HTTP/2, where a fault ends one stream and leaves the connection open.

use std::sync::Arc;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use tokio::io::{AsyncRead, AsyncWrite};

use super::reply::pause;
use super::responder::Responder;
use crate::millis;

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: usize,
    responder: Arc<Responder>,
) -> Result<(), h2::Error> {
    let mut streams = h2::server::handshake(stream).await?;
    while let Some((request, sender)) = streams.accept().await.transpose()? {
        tokio::spawn(answer(request, sender, connection, responder.clone()));
    }
    Ok(())
}

async fn answer(
    request: http::Request<RecvStream>,
    mut sender: SendResponse<Bytes>,
    connection: usize,
    responder: Arc<Responder>,
) -> Result<(), h2::Error> {
    let (head, mut incoming) = request.into_parts();
    let mut body = Vec::new();
    while let Some(data) = incoming.data().await.transpose()? {
        incoming.flow_control().release_capacity(data.len())?;
        body.extend(data);
    }

    let (reply, _in_flight) = responder.answer(http::Request::from_parts(head, body), connection);
    pause(reply.delay).await;
    let Some(status) = reply.status else {
        sender.send_reset(if reply.is_refusal { Reason::REFUSED_STREAM } else { Reason::INTERNAL_ERROR });
        return Ok(());
    };

    let mut response = http::Response::new(());
    *response.status_mut() = status;
    *response.headers_mut() = reply.headers.clone();
    let mut outgoing = sender.send_response(response, false)?;
    for piece in reply.pieces() {
        pause(reply.interval).await;
        outgoing.send_data(piece, false)?;
    }
    if reply.is_cut() {
        // A reset discards frames that are still queued, so wait until the client has the start of the body.
        pause(millis(100)).await;
        outgoing.send_reset(Reason::INTERNAL_ERROR);
        return Ok(());
    }
    outgoing.send_data(Bytes::new(), true)
}
