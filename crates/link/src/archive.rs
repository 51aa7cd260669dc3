//! A node's archive port. A connection carries one [`Call`] and its answer, each a line of JSON, and
//! then bytes. It gives away all data, so its link's token is the superuser's password.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use devral_cluster::{
    Lsn, Term, Timeline,
    archive::{Notice, Segment, feed::Proof},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{Link, Stream};

pub const PORT: u16 = 7401;

const LINE_LIMIT: u64 = 64 << 10;
/// A commit may queue behind bulk work, and a segment cross a slow link.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Tell(Notice),
    /// Commits a write as the primary of `term`. With `switch` it first ends the open segment.
    Prove {
        term: Term,
        switch: bool,
    },
    /// Answers with the length of a file of `term`'s WAL, if the node has it. The bytes follow.
    Read {
        term: Term,
        file: WalFile,
    },
    /// Runs pgBackRest's far end on the primary of `term`, with the connection for its input and output.
    Tool {
        term: Term,
        command_line: String,
        bytes_per_second: u64,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WalFile {
    /// As far as a position.
    Segment(Segment, Lsn),
    History(Timeline),
}

impl WalFile {
    pub fn name(self) -> String {
        match self {
            Self::Segment(segment, _) => segment.to_string(),
            Self::History(timeline) => format!("{:08X}.history", timeline.0),
        }
    }
}

pub struct Channel(pub BufReader<Stream>);

impl Channel {
    /// The node's side of a new connection.
    pub async fn accept(link: &Link, socket: TcpStream) -> anyhow::Result<(Self, Call)> {
        let mut channel = Self(BufReader::new(link.accept(socket).await?));
        let (bearer, call): (String, Call) = channel.receive().await?;
        if !link.is_bearer(bearer.as_bytes()) {
            let refusal = anyhow!("the caller does not have this store's superuser password");
            channel.refuse(&refusal).await?;
            return Err(refusal);
        }
        Ok((channel, call))
    }

    pub async fn grant(&mut self, answer: impl Serialize) -> anyhow::Result<()> {
        self.send(Ok::<_, ()>(answer)).await
    }

    pub async fn refuse(&mut self, why: &anyhow::Error) -> anyhow::Result<()> {
        self.send(Err::<(), _>(format!("{why:#}"))).await
    }

    async fn send(&mut self, message: impl Serialize) -> anyhow::Result<()> {
        let line: String = serde_json::to_string(&message)? + "\n";
        self.0.write_all(line.as_bytes()).await?;
        Ok(self.0.flush().await?)
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let mut line: String = String::new();
        (&mut self.0).take(LINE_LIMIT).read_line(&mut line).await?;
        ensure!(line.ends_with('\n'), "the connection broke off");
        Ok(serde_json::from_str(&line)?)
    }
}

/// Calls to one node.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub link: &'a Link,
    pub node: IpAddr,
}

impl Client<'_> {
    pub async fn tell(self, notice: Notice) -> anyhow::Result<()> {
        within(self.call::<()>(Call::Tell(notice))).await.map(drop)
    }

    pub async fn prove(self, term: Term, switch: bool) -> anyhow::Result<Proof> {
        Ok(within(self.call(Call::Prove { term, switch })).await?.0)
    }

    pub async fn read(self, term: Term, file: WalFile) -> anyhow::Result<Option<Vec<u8>>> {
        within(async {
            let (Some(length), mut channel) = self.call(Call::Read { term, file }).await? else {
                return Ok(None);
            };
            let mut bytes: Vec<u8> = vec![0; length];
            channel.0.read_exact(&mut bytes).await?;
            Ok(Some(bytes))
        })
        .await
    }

    pub async fn tool(
        self,
        term: Term,
        command_line: String,
        bytes_per_second: u64,
    ) -> anyhow::Result<Channel> {
        let call = Call::Tool {
            term,
            command_line,
            bytes_per_second,
        };
        Ok(within(self.call::<()>(call)).await?.1)
    }

    async fn call<T: DeserializeOwned>(self, call: Call) -> anyhow::Result<(T, Channel)> {
        let socket: TcpStream = TcpStream::connect(SocketAddr::new(self.node, PORT)).await?;
        let mut channel = Channel(BufReader::new(self.link.secure(socket).await?));
        channel.send((self.link.bearer(), call)).await?;
        let answer: Result<T, String> = channel.receive().await?;
        Ok((answer.map_err(anyhow::Error::msg)?, channel))
    }
}

async fn within<T>(call: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let answer = timeout(DEADLINE, call).await;
    answer.with_context(|| format!("no answer within {DEADLINE:?}"))?
}
