//! Takes the orchestrator's requests, on a socket that only this container has.

use crate::{
    archiver::{Archiver, Job},
    backup,
    program::{self, Pace},
    scratch::{self, Scratch},
    verify,
};
use anyhow::Context;
use devral_cluster::archive::{
    Backup, Place, Timestamp,
    desk::{Ask, Line, Opened, Opening, Overview, Refused, Verified},
    span::{self, Target},
};
use serde::Serialize;
use std::rc::Rc;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::mpsc,
};

const SOCKET: &str = "/tmp/desk";
const REQUEST_LIMIT: u64 = 4096;

/// `devral-archive ask`.
pub async fn ask() -> anyhow::Result<()> {
    let desk = UnixStream::connect(SOCKET).await;
    program::join_stdio(desk.context("the archiver is starting; try again")?).await
}

pub async fn serve(archiver: Rc<Archiver>) -> anyhow::Result<()> {
    let _left_by_an_earlier_run = std::fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    // Until it has looked at the store, it would take its own cluster's archive for another's.
    archiver.store.next_view().await;
    loop {
        let (socket, _) = listener.accept().await?;
        tokio::task::spawn_local(attend(archiver.clone(), socket));
    }
}

async fn attend(archiver: Rc<Archiver>, socket: UnixStream) -> anyhow::Result<()> {
    let (from, mut to) = socket.into_split();
    let mut requests = BufReader::new(from.take(REQUEST_LIMIT)).lines();
    let request: String = requests.next_line().await?.unwrap_or_default();
    let (sender, mut lines) = mpsc::unbounded_channel::<String>();
    let work = async {
        let visit = Visit {
            archiver: &archiver,
            lines: sender,
        };
        if let Err(error) = visit.answer(&request).await {
            visit.say(Line::<()>::Failed(format!("{error:#}")));
        }
    };
    let pass_on = async {
        while let Some(line) = lines.recv().await {
            to.write_all(line.as_bytes()).await?;
        }
        std::io::Result::Ok(())
    };
    tokio::select! {
        _ = async { tokio::join!(work, pass_on) } => {}
        _gone = requests.next_line() => {}
    }
    if let Ok(_turn) = archiver.scratch.try_lock() {
        scratch::clear().await?;
    }
    Ok(())
}

struct Visit<'a> {
    archiver: &'a Archiver,
    lines: mpsc::UnboundedSender<String>,
}

impl Visit<'_> {
    fn say(&self, line: Line<impl Serialize>) {
        if let Ok(json) = serde_json::to_string(&line) {
            let _the_asker_has_gone = self.lines.send(json + "\n");
        }
    }

    fn step(&self, text: impl Into<String>) {
        self.say(Line::<()>::Step(text.into()));
    }

    async fn answer(&self, request: &str) -> anyhow::Result<()> {
        let ask = serde_json::from_str(request);
        match ask
            .context("the archiver does not know this request; is its image of another version?")?
        {
            Ask::Overview => self.say(Line::Done(self.overview().await?)),
            Ask::Backup => self.say(Line::Done(self.back_up().await?)),
            Ask::Secure => self.say(Line::Done(self.secure().await?)),
            Ask::Verify => self.say(Line::Done(self.verify().await?)),
            Ask::Open { target, from } => self.open(target, from.as_deref()).await?,
        }
        Ok(())
    }

    async fn overview(&self) -> anyhow::Result<Overview> {
        Ok(Overview {
            places: self.archiver.catalog.read().await?,
            repository: self.archiver.config.location.to_string(),
            cluster: self.archiver.store.view().cluster(),
            standing: self.archiver.standing(),
        })
    }

    async fn back_up(&self) -> anyhow::Result<Backup> {
        if self.archiver.backing.try_lock().is_err() {
            self.step("wait for the backup that is under way");
        }
        let _turn = self.archiver.backing.lock().await;
        self.step("take a base backup");
        self.archiver.memory.may_begin.set(true);
        let backup = backup::take(self.archiver).await;
        self.archiver.memory.may_begin.set(false);
        if backup.is_ok() {
            self.archiver.note(Job::Backup, &backup);
        }
        backup
    }

    async fn secure(&self) -> anyhow::Result<Timestamp> {
        let place: Place = self.catch_up().await?;
        match place.last_good_backup().and(place.reach) {
            Some(reach) => Ok(reach.time),
            None => Ok(self.back_up().await?.time),
        }
    }

    async fn verify(&self) -> anyhow::Result<Verified> {
        let _turn = self.claim_scratch().await;
        if self.archiver.current().is_some() && self.archiver.store.view().primary().is_ok() {
            self.catch_up().await?;
        }
        let verified = verify::run(self.archiver, &|text| self.step(text)).await;
        if verified.is_ok() {
            self.archiver.note(Job::Verification, &verified);
        }
        verified
    }

    async fn claim_scratch(&self) -> tokio::sync::MutexGuard<'_, ()> {
        if self.archiver.scratch.try_lock().is_err() {
            self.step("wait for the scratch server, which is in use");
        }
        self.archiver.claim_scratch().await
    }

    async fn catch_up(&self) -> anyhow::Result<Place> {
        self.step("archive the latest WAL");
        self.archiver
            .catch_up()
            .await
            .context("cannot archive the latest WAL")
    }

    async fn open(&self, target: Target, from: Option<&str>) -> anyhow::Result<()> {
        let archiver: &Archiver = self.archiver;
        let _turn = self.claim_scratch().await;
        archiver.catalog.read().await?;
        let is_wanted = |place: &Place| from.is_none_or(|from| from == place.cluster.to_string());
        let is_short = |place: &Place| match target {
            Target::Latest => archiver.store.view().primary().is_ok(),
            Target::Time(time) => place.reach.is_none_or(|reach| reach.time <= time),
        };
        if archiver
            .current()
            .is_some_and(|it| is_wanted(&it) && is_short(&it))
        {
            self.catch_up().await?;
        }
        let mut places: Vec<Place> = archiver.catalog.places();
        places.retain(is_wanted);
        let own = archiver.store.view().cluster();
        let way = match span::find(&places, own, target) {
            Ok(way) => way,
            Err(why) => {
                self.say(Line::<Opening>::Done(Err(Refused { why, cluster: own })));
                return Ok(());
            }
        };
        let _scratch = Scratch::open(&archiver.repository, way, target, Pace::Full, &|text| {
            self.step(text)
        })
        .await?;
        self.say(Line::<Opening>::Done(Ok(Opened {
            time: match target {
                Target::Latest => way.reach.time,
                Target::Time(time) => time,
            },
            cluster: way.place.cluster,
            is_own: Some(way.place.cluster) == own,
            short_of: (Place::current(&places, way.place.cluster).and_then(|it| it.reach))
                .filter(|&end| target == Target::Latest && end != way.reach)
                .map(|end| end.time),
        })));
        std::future::pending().await
    }
}
