//! Answers the archiver's calls, and those of standbys that fetch their backlog.

use super::tool;
use crate::{
    brain::Brain,
    files::PG_WAL,
    postgres::{Barrier, Session},
};
use anyhow::{Context, ensure};
use devral_cluster::{Lineage, Lsn, Term, archive::feed::Proof};
use devral_link::{
    Link,
    archive::{Call, Channel, WalFile},
};
use std::{io::ErrorKind, path::Path, sync::Arc, time::Duration};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::Mutex,
    time::{sleep, timeout},
};

const GREETING: Duration = Duration::from_secs(10);

struct Port {
    link: Link,
    brain: Brain,
    barrier: Barrier,
    switching: Mutex<Session>,
}

pub async fn serve(listener: TcpListener, link: Link, brain: Brain) {
    let port: Arc<Port> = Arc::new(Port {
        link,
        brain,
        barrier: Barrier::default(),
        switching: Mutex::default(),
    });
    loop {
        match listener.accept().await {
            // The caller learns of any failure, and reports it.
            Ok((socket, _)) => drop(tokio::spawn(port.clone().attend(socket))),
            Err(_out_of_files) => sleep(Duration::from_secs(1)).await,
        }
    }
}

impl Port {
    async fn attend(self: Arc<Self>, socket: TcpStream) -> anyhow::Result<()> {
        let (mut channel, call) = timeout(GREETING, Channel::accept(&self.link, socket)).await??;
        match self.answer(call, &mut channel).await {
            Ok(()) => Ok(channel.0.shutdown().await?),
            Err(error) => channel.refuse(&error).await,
        }
    }

    async fn answer(&self, call: Call, channel: &mut Channel) -> anyhow::Result<()> {
        match call {
            Call::Tell(notice) => {
                self.brain.tell(|node| node.heard_archive(&notice));
                channel.grant(()).await
            }
            Call::Prove { term, switch } => {
                let proof: Proof = self.leading(term, self.prove(term, switch)).await?;
                channel.grant(proof).await
            }
            Call::Read { term, file } => {
                let bytes: Option<Vec<u8>> = self.read(term, file).await?;
                channel.grant(bytes.as_ref().map(Vec::len)).await?;
                Ok(channel.0.write_all(&bytes.unwrap_or_default()).await?)
            }
            Call::Tool {
                term,
                command_line,
                bytes_per_second,
            } => {
                let relay = tool::run(&self.brain, &command_line, bytes_per_second, channel);
                self.leading(term, relay).await
            }
        }
    }

    async fn leading<T>(
        &self,
        term: Term,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.brain.when(|node| node.leads() != Some(term)) => {
                anyhow::bail!("this node is not the primary of term {term}")
            }
            result = work => result,
        }
    }

    fn lineage(&self, term: Term, end: Lsn) -> anyhow::Result<Lineage> {
        let lineage = self.brain.ask(|node| node.holds_wal(term, end).cloned());
        lineage.with_context(|| format!("this node's WAL is not term {term}'s as far as {end}"))
    }

    async fn prove(&self, term: Term, switch: bool) -> anyhow::Result<Proof> {
        if switch {
            let mut session = self.switching.lock().await;
            session.rows("SELECT pg_switch_wal()").await?;
        }
        let acknowledged: Lsn = self.barrier.pass(&self.brain, term).await?;
        Ok(Proof {
            lineage: self.lineage(term, acknowledged)?,
            acknowledged,
        })
    }

    async fn read(&self, term: Term, file: WalFile) -> anyhow::Result<Option<Vec<u8>>> {
        let (start, end): (Lsn, Lsn) = match file {
            WalFile::Segment(segment, end) => (segment.start, end),
            WalFile::History(_) => Default::default(),
        };
        self.lineage(term, end)?;
        let path: String = format!("{PG_WAL}/{}", file.name());
        let mut bytes: Vec<u8> = match tokio::fs::read(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {path}"))?,
        };
        self.lineage(term, end)?;
        if let WalFile::Segment(..) = file {
            let length: usize = end.0.saturating_sub(start.0).try_into()?;
            ensure!(bytes.len() >= length, "{path} is cut short");
            bytes.truncate(length);
        }
        // PostgreSQL renames an old segment before it writes over it.
        Ok(Path::new(&path).exists().then_some(bytes))
    }
}
