//! Progress on stderr: a spinner on a terminal, plain lines when piped.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};

/// Clones share one spinner, which is cleared when the last is dropped.
#[derive(Debug, Clone)]
pub enum Progress {
    Terminal(ProgressBar),
    Plain,
    Silent,
}

impl Progress {
    pub fn stderr() -> Self {
        if !std::io::stderr().is_terminal() {
            return Self::Plain;
        }
        Self::Terminal(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
    }

    /// Names the step that has just begun.
    pub fn step(&self, text: impl Display) {
        match self {
            Self::Terminal(_) => self.live(text),
            _ => self.line(text),
        }
    }

    /// Replaces the spinner's text. It is for counters, so a pipe gets none of it.
    pub fn live(&self, text: impl Display) {
        if let Self::Terminal(bar) = self {
            if bar.is_finished() {
                bar.reset();
            }
            bar.set_message(text.to_string());
            bar.enable_steady_tick(Duration::from_millis(100));
        }
    }

    /// Prints a line that stays.
    pub fn line(&self, text: impl Display) {
        // A closed stderr must not end a change halfway.
        let write = || drop(writeln!(std::io::stderr(), "{text}"));
        match self {
            Self::Terminal(bar) => bar.suspend(write),
            Self::Plain => write(),
            Self::Silent => {}
        }
    }

    /// Takes the spinner away, before a result or a question is printed.
    pub fn clear(&self) {
        if let Self::Terminal(bar) = self {
            bar.finish_and_clear();
        }
    }
}
