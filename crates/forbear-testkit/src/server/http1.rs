//! HTTP/1.1 written out by hand, because a library would refuse to send a broken response.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, BufWriter};

use super::reply::{Framing, Reply, pause};
use super::responder::Responder;

/// httparse needs room for the headers in advance. No test sends this many.
const MAX_HEADERS: usize = 64;

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite,
    connection: usize,
    responder: &Responder,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let (mut reader, mut writer) = (BufReader::new(reader), BufWriter::new(writer));
    loop {
        let request = read_request(&mut reader).await?;
        let wants_body = request.method() != http::Method::HEAD;
        let (reply, _in_flight) = responder.answer(request, connection);
        if let Some(bytes) = &reply.raw {
            writer.write_all(bytes).await?;
            return writer.flush().await;
        }
        tokio::select! {
            biased;
            written = write_reply(&mut writer, &reply, wants_body) => written?,
            // A reply that hangs ends only when the client leaves.
            Ok([]) | Err(_) = reader.fill_buf() => return Ok(()),
        }
        if reply.status.is_none() || reply.is_cut() || reply.framing == Framing::Close {
            return writer.shutdown().await;
        }
    }
}

async fn read_request(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<http::Request<Vec<u8>>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;

    let mut request = http::Request::builder().method(parsed.method.unwrap()).uri(parsed.path.unwrap());
    let mut length = 0;
    for header in parsed.headers {
        if header.name.eq_ignore_ascii_case("content-length") {
            length = String::from_utf8_lossy(header.value).parse().map_err(io::Error::other)?;
        }
        request = request.header(header.name, header.value);
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body).await?;
    request.body(body).map_err(io::Error::other)
}

async fn write_reply(
    writer: &mut (impl AsyncWrite + Unpin),
    reply: &Reply,
    with_body: bool,
) -> io::Result<()> {
    pause(reply.delay).await;
    let Some(status) = reply.status else { return Ok(()) };

    let mut head = format!("HTTP/1.1 {status}\r\n");
    for (name, value) in &reply.headers {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap());
    }
    match reply.framing {
        Framing::Length => head += &format!("content-length: {}\r\n\r\n", reply.promised_len()),
        Framing::Chunked => head += "transfer-encoding: chunked\r\n\r\n",
        Framing::Close => head += "connection: close\r\n\r\n",
    }
    writer.write_all(head.as_bytes()).await?;
    writer.flush().await?;
    if with_body { write_body(writer, reply).await } else { Ok(()) }
}

async fn write_body(writer: &mut (impl AsyncWrite + Unpin), reply: &Reply) -> io::Result<()> {
    let chunked = reply.framing == Framing::Chunked;
    for piece in reply.pieces() {
        pause(reply.interval).await;
        if chunked {
            let size = format!("{:x}\r\n", piece.len());
            writer.write_all(&[size.as_bytes(), &piece, b"\r\n"].concat()).await?;
        } else {
            writer.write_all(&piece).await?;
        }
        writer.flush().await?;
    }
    if chunked && !reply.is_cut() {
        writer.write_all(b"0\r\n\r\n").await?;
    }
    writer.flush().await
}
