//! A handover's wait for the gates, each of which says when it has no transaction open.

use devral_cluster::Term;
use std::time::Duration;
use tokio::{sync::watch, time::timeout};

#[derive(Default)]
struct Gates {
    watching: usize,
    /// How many have drained the term that any last did.
    drained: Option<(Term, usize)>,
}

impl Gates {
    fn done_with(&self, term: Term) -> usize {
        let same = self.drained.filter(|&(drained, _)| drained == term);
        same.map_or(0, |(_, count)| count)
    }
}

/// Clones count the same gates.
#[derive(Clone, Default)]
pub struct Drain(watch::Sender<Gates>);

/// Is waited for until it is dropped.
pub struct Gate(Drain);

impl Drain {
    pub fn admit(&self) -> Gate {
        self.0.send_modify(|gates| gates.watching += 1);
        Gate(self.clone())
    }

    pub fn gates(&self) -> usize {
        self.0.borrow().watching
    }

    pub fn gate_is_done(&self, term: Term) {
        (self.0).send_modify(|gates| gates.drained = Some((term, gates.done_with(term) + 1)));
    }

    /// False if the deadline came first.
    pub async fn wait(&self, term: Term, deadline: Duration) -> bool {
        let mut gates = self.0.subscribe();
        let done = gates.wait_for(|gates| gates.done_with(term) >= gates.watching);
        timeout(deadline, done).await.is_ok()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        (self.0.0).send_modify(|gates| gates.watching -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_waits_for_every_gate_that_watches_and_only_in_this_term() {
        let (drain, moment) = (Drain::default(), Duration::from_millis(1));
        assert!(drain.wait(Term(2), moment).await);
        let (_first, second) = (drain.admit(), drain.admit());
        drain.gate_is_done(Term(1));
        drain.gate_is_done(Term(2));
        assert!(!drain.wait(Term(2), moment).await);
        drop(second);
        assert!(drain.wait(Term(2), moment).await);
    }
}
