use std::fs;

use devral_history::{
    Action, Cell, Check, Connections, Fault, History, Moment, NodeSample, Outcome, Phase,
    ReadError, Sample, SessionFate, Table, Takeover, Work, judge, save,
};

use crate::{acknowledged, history, lend, operation, row, run};

/// A failing drill in which every name is `text`.
fn named(text: &str) -> History {
    let name = || text.to_owned();
    let mut refused = operation(2, 3, lend(2, 2), Outcome::Failed);
    refused.error = Some(name());
    let mut run = run(vec![acknowledged(0, 1, lend(1, 1)), refused], vec![]);
    run.name = name();
    run.workloads[0].name = name();
    run.unsafe_mode = Some(name());
    run.error = Some(name());
    run.faults.push(Fault {
        description: name(),
        start: Moment(1),
        end: None,
    });
    run.samples.push(Sample {
        at: Moment(1),
        nodes: vec![NodeSample {
            name: name(),
            role: name(),
            term: Some(1),
        }],
        connections: Some(Connections {
            open: 1,
            peak: 2,
            limit: 3,
        }),
    });
    run.takeovers.push(Takeover {
        at: Moment(2),
        winner: name(),
        term: 2,
        phases: vec![Phase {
            name: name(),
            seconds: 0.1,
        }],
    });
    run.sessions = Some(vec![SessionFate {
        outcome: name(),
        reason: name(),
        count: 1,
    }]);
    run.checks.push(Check {
        name: name(),
        expected: name(),
        measured: name(),
        passed: false,
    });
    let mut history = History::new(text, text, text);
    history.runs.push(run);
    history.tables.push(Table {
        title: name(),
        columns: vec![name()],
        rows: vec![vec![Cell::compared(text, text, false)]],
    });
    history
}

fn saved(history: &History, file: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    save(history, folder.path()).unwrap();
    fs::read_to_string(folder.path().join(file)).unwrap()
}

#[test]
fn markup_in_a_name_stays_text() {
    let history = named("\"><script>\u{1b}{{ 6 * 7 }}");
    for file in ["report.html", "junit.xml"] {
        let text = saved(&history, file);
        assert!(
            text.contains("&quot;&gt;&lt;script&gt;{{ 6 * 7 }}"),
            "{text}"
        );
        assert!(
            !text.contains("<script") && !text.contains('\u{1b}'),
            "{text}"
        );
    }
}

#[test]
fn every_report_gives_the_verdict() {
    let passing = history(run(
        vec![acknowledged(0, 1, lend(1, 1))],
        vec![row(1, 1, false)],
    ));
    let empty = History::new("empty", "", "");
    for (history, word, failures) in [
        (passing, "Passed", 0),
        (named("x"), "Failed", 2),
        (empty, "Failed", 1),
    ] {
        assert!(saved(&history, "report.html").contains(&format!("<h1><span>{word}")));
        let junit = saved(&history, "junit.xml");
        assert!(
            junit.contains(&format!("failures=\"{failures}\"")),
            "{junit}"
        );
        assert_eq!(junit.matches("<failure ").count(), failures);
        let json: serde_json::Value =
            serde_json::from_str(&saved(&history, "report.json")).unwrap();
        assert_eq!(json["passed"], failures == 0);
    }
}

#[test]
fn a_saved_history_gives_the_same_verdict() {
    let history = named("x");
    let text = saved(&history, "history.json");
    assert_eq!(
        judge(&History::from_json(&format!("\u{feff}{text}")).unwrap()),
        judge(&history)
    );
    assert!(matches!(
        History::from_json(r#"{"version": 2}"#),
        Err(ReadError::Version(2))
    ));
    assert!(matches!(
        History::from_json(&text[..text.len() / 2]),
        Err(ReadError::Malformed(_))
    ));
}

#[test]
fn the_reports_show_what_became_of_sessions() {
    let read = acknowledged(0, 1, Action::Session(Work::default()));
    let mut run = run(vec![read], vec![]);
    run.sessions = Some(vec![SessionFate {
        outcome: "run_again".into(),
        reason: "not_committed".into(),
        count: 7,
    }]);
    let history = history(run);
    let page = saved(&history, "report.html");
    assert!(page.contains("<td>run again</td><td>not committed</td><td>7</td>"));
    assert!(page.contains("<td>0</td><td>0</td><td>0</td><td>0</td>"));
    let json: serde_json::Value = serde_json::from_str(&saved(&history, "report.json")).unwrap();
    assert_eq!(json["runs"][0]["sessions"][0]["count"], 7);
    let text = saved(&history, "history.json");
    assert_eq!(History::from_json(&text).unwrap(), history);
}

#[test]
fn the_page_does_not_grow_with_the_operations() {
    let size = |count: u64| {
        let operations = (0..count)
            .map(|index| acknowledged(index, index + 1, lend(index, index)))
            .collect();
        saved(&history(run(operations, vec![])), "report.html").len()
    };
    assert!(size(20_000) < size(1_000) + 2_000);
}
