//! The HTTP workload against a small notes app on loopback. The drills cover the other kinds.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use devral_history::{FindingKind, Recorder, Run, check};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Barrier;

use super::{Endpoint, Spec, Targets, Workload};

/// `keep` says, for the nth note posted, how many copies to store and what to answer. No post is
/// answered until `together` have arrived.
async fn notes(together: usize, keep: fn(usize) -> (usize, u16)) -> Endpoint {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Endpoint::new(listener.local_addr().unwrap().port());
    let state = Arc::new((Mutex::new(Vec::<String>::new()), Barrier::new(together)));
    let app = service_fn(move |request: Request<Incoming>| {
        let state = state.clone();
        async move {
            let (notes, barrier) = &*state;
            let wanted = request
                .uri()
                .path()
                .trim_start_matches("/notes")
                .trim_start_matches('/')
                .to_owned();
            let body = request.into_body().collect().await.unwrap().to_bytes();
            let (status, text) = if body.is_empty() {
                let found: String = notes
                    .lock()
                    .unwrap()
                    .iter()
                    .filter(|note| note.contains(&wanted))
                    .cloned()
                    .collect();
                (if found.is_empty() { 404 } else { 200 }, found)
            } else {
                barrier.wait().await;
                let mut notes = notes.lock().unwrap();
                let (copies, status) = keep(notes.len());
                notes.push(String::from_utf8_lossy(&body).repeat(copies));
                (status, String::new())
            };
            Ok::<_, Infallible>(Response::builder().status(status).body(text).unwrap())
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), app.clone()),
            );
        }
    });
    endpoint
}

async fn run(endpoint: Endpoint, settings: &str) -> Run {
    let text = format!(
        "kind = 'http'\nrequests = 20\nrequest = [{{path = '/notes', body = '<p>{{value}}</p>'}}]\n{settings}"
    );
    let recorder = Recorder::start("notes");
    let targets = Targets {
        http: Some(endpoint),
        database: None,
    };
    let mut workload = Workload::start(&toml::from_str(&text).unwrap(), &targets, &recorder)
        .await
        .unwrap();
    workload.wait().await;
    workload.read_back(Duration::ZERO).await.unwrap();
    recorder.finish()
}

#[tokio::test]
async fn either_kind_of_read_back_finds_what_an_app_lost_or_doubled() {
    let sloppy = |note| match note {
        3 | 4 => (0, 201),
        5 => (2, 201),
        6 => (1, 503),
        7 => (0, 422),
        _ => (1, 201),
    };
    for path in ["/notes", "/notes/{value}"] {
        let analysis = check(
            &run(
                notes(1, sloppy).await,
                &format!("concurrency = 4\nread_back = '{path}'"),
            )
            .await,
        );
        let found: Vec<_> = analysis
            .findings
            .iter()
            .map(|finding| (finding.kind, finding.count))
            .collect();
        assert_eq!(
            found,
            [(FindingKind::LostWrites, 2), (FindingKind::Duplicates, 1)]
        );
        assert_eq!(
            (
                analysis.tally.acknowledged,
                analysis.tally.unknown,
                analysis.tally.failed
            ),
            (18, 1, 1)
        );
    }
}

#[tokio::test]
async fn a_fixed_rate_keeps_sending_while_nothing_answers() {
    let run = run(
        notes(20, |_| (1, 201)).await,
        "rate = 1000\nread_back = '/notes'",
    )
    .await;
    assert_eq!(check(&run).tally.acknowledged, 20);
    assert_eq!(check(&run).findings, []);
    let mut due: Vec<_> = run.workloads[0]
        .operations
        .iter()
        .map(|operation| operation.scheduled)
        .collect();
    due.sort();
    assert!(
        due.windows(2)
            .all(|pair| pair[1].0.abs_diff(pair[0].0 + 1000) <= 1),
        "{due:?}"
    );
}

#[tokio::test]
async fn a_burst_never_passes_its_concurrency() {
    let run = run(
        notes(11, |_| (1, 201)).await,
        "concurrency = 10\ntimeout = '100ms'",
    )
    .await;
    let operations = &run.workloads[0].operations;
    let in_flight = |at| {
        operations
            .iter()
            .filter(|other| other.start <= at && at < other.end)
            .count()
    };
    assert_eq!(
        operations
            .iter()
            .map(|operation| in_flight(operation.start))
            .max(),
        Some(10)
    );
    assert_eq!(operations[0].error.as_deref(), Some("timed out"));
}

#[test]
fn a_wrong_workload_is_refused_with_its_cause() {
    for (text, cause) in [
        ("rate = 0", "rate must be"),
        ("rate = nan", "rate must be"),
        ("concurrency = 0", "concurrency must be"),
        ("returns = 0.95", "under 1"),
        ("url = 'postgres://localhost'", "kind = \"sql\""),
        ("kind = 'http'", "at least one `request`"),
        (
            "kind = 'http'\nrequest = [{path = '@example.com/'}]",
            "starting with /",
        ),
        (
            "kind = 'http'\nrequest = [{path = '/', headers = {a = \"b\\nc: d\"}}]",
            "header value",
        ),
        (
            "kind = 'http'\nread_back = '/'\nrequest = [{path = '/{value}'}]",
            "nothing to look for",
        ),
        (
            "kind = 'sessions'\nsetup = ''",
            "does not apply to a sessions",
        ),
        ("kind = 'sql'\nwrite = 'SELECT $1'", "go together"),
        (
            "kind = 'sql'\nurl = 'mysql://localhost'",
            "no PostgreSQL URL",
        ),
    ] {
        let error = toml::from_str::<Spec>(text)
            .unwrap()
            .validate()
            .unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{text}: {error:#}");
    }
}
