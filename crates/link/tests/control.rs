//! The control API's client, against a loopback server that notes what it was sent.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use devral_cluster::{
    Term,
    api::{Request, Role},
};
use devral_link::{
    Link,
    control::{CallError, Client},
};
use http_body_util::{BodyExt, Full};
use hyper::{Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::mpsc};

const PATIENCE: Duration = Duration::from_secs(30);

/// Always gives one answer. Returns its address, and each request as `METHOD TARGET BODY`.
async fn node(status: u16, answer: &'static str) -> Result<(SocketAddr, mpsc::Receiver<String>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, (heard, requests)) = (listener.local_addr()?, mpsc::channel(8));
    let respond = move |request: hyper::Request<Incoming>| {
        let heard = heard.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
            (heard.send(format!("{} {} {body}", head.method, head.uri))).await?;
            let response = Response::builder().status(status);
            anyhow::Ok(response.body(Full::<Bytes>::from(answer))?)
        }
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let service = service_fn(respond.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    });
    Ok((address, requests))
}

#[tokio::test]
async fn requests_are_sent_as_release_0_1_reads_them() -> Result<()> {
    let (link, (address, mut heard)) = (Link::new("token", None), node(200, "").await?);
    let to = "b".parse().ok();
    for (request, body) in [
        (
            Request::Switchover { to },
            r#"{"request":"switchover","to":"b"}"#,
        ),
        (
            Request::Switchover { to: None },
            r#"{"request":"switchover","to":null}"#,
        ),
        (Request::Pause, r#"{"request":"pause"}"#),
        (Request::Resume, r#"{"request":"resume"}"#),
        (Request::Reinit, r#"{"request":"reinit"}"#),
    ] {
        let client = Client::new(&link, address);
        client.request(&request, PATIENCE).await?;
        assert_eq!(heard.recv().await, Some(format!("POST /control {body}")));
    }
    Ok(())
}

#[tokio::test]
async fn a_node_of_release_0_1_has_no_credentials_to_give() -> Result<()> {
    let (link, (address, mut heard)) =
        (Link::new("token", None), node(404, "no such route").await?);
    assert_eq!(
        Client::new(&link, address)
            .credentials("app", PATIENCE)
            .await?,
        None
    );
    assert_eq!(heard.recv().await.unwrap(), r#"POST /credentials "app""#);
    Ok(())
}

#[tokio::test]
async fn a_status_of_release_0_1_is_read() -> Result<()> {
    let status = r#"{"name":"a","incarnation":1,"role":"standby","voting":true,
        "has_quorum":true,"rebuilding":false,"volume_full":false}"#;
    let (link, (address, mut heard)) = (Link::new("token", None), node(200, status).await?);
    let status = Client::new(&link, address).status(PATIENCE).await?;
    assert_eq!((status.name.as_str(), status.role), ("a", Role::Standby));
    assert_eq!(heard.recv().await.unwrap(), "GET /status ");
    Ok(())
}

#[tokio::test]
async fn a_refusal_has_the_nodes_words_and_an_unreadable_answer_is_none() -> Result<()> {
    let link = Link::new("token", None);
    let (refusing, _heard) = node(409, "4").await?;
    let refused = Client::new(&link, refusing).drained(Term(4), PATIENCE);
    assert!(matches!(refused.await, Err(CallError::Refused(why)) if why == "4"));

    let (babbling, _heard) = node(200, "hello").await?;
    let failed = Client::new(&link, babbling).status(PATIENCE);
    assert!(matches!(failed.await, Err(CallError::Failed(_))));
    Ok(())
}
