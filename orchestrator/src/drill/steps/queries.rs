//! Steps that ask a container something: SQL, HTTP, a metric or a command.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use devral_cluster::api::{ADMIN_PORT, POSTGRES_PORT};
use http_body_util::Full;
use hyper::Request;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use super::loads::http_port;
use crate::docker::engine::Part;
use crate::drill::file::{Bulk, Http, Metric, Sql, Targets, Text, Texts, Time};
use crate::drill::metrics::{combine, series};
use crate::drill::session::Session;
use crate::drill::workload::bulk::Megabytes;

const TIMEOUT: Duration = Duration::from_secs(30);
const BULK_TIMEOUT: &str = "10m";

impl Session<'_> {
    /// Yields the rows of the last statement that has any, with `|` between columns, or else the
    /// number of rows that the last statement changed.
    pub(super) async fn sql(&self, step: &Sql) -> Result<String> {
        let query = self.text(&step.sql)?;
        let messages = self.bounded(step.timeout.as_ref(), async {
            let session = step.session.as_ref();
            let held = session.and_then(|name| self.connections.borrow().get(name).cloned());
            let client = match held {
                Some(client) => client,
                None => Rc::new(
                    self.connect(step.url.as_ref(), step.on.as_ref(), step.database.as_ref())
                        .await?,
                ),
            };
            let entry = session.map(|name| (name.clone(), client.clone()));
            self.connections.borrow_mut().extend(entry);
            Ok(client.simple_query(&query).await?)
        });
        let (mut rows, mut changed) = (None, 0);
        for message in messages.await? {
            match message {
                SimpleQueryMessage::RowDescription(_) => rows = Some(Vec::new()),
                SimpleQueryMessage::Row(row) => {
                    let cells = (0..row.len()).map(|index| row.get(index).unwrap_or_default());
                    rows.get_or_insert_default()
                        .push(cells.collect::<Vec<_>>().join("|"));
                }
                SimpleQueryMessage::CommandComplete(count) => changed = count,
                _ => {}
            }
        }
        Ok(rows.map_or_else(|| changed.to_string(), |rows| rows.join("\n")))
    }

    /// Yields the megabytes that the table then takes.
    pub(super) async fn bulk(&self, step: &Bulk) -> Result<String> {
        let size: Option<Megabytes> = (step.mb.as_ref())
            .map(|size| size.resolve(&self.values()))
            .transpose()?;
        let timeout: Time = step.timeout.clone().unwrap_or(BULK_TIMEOUT.into());
        let work = async {
            let client: Client = self
                .connect(step.url.as_ref(), step.on.as_ref(), None)
                .await?;
            step.bulk.perform(&client, size).await
        };
        Ok(self.bounded(Some(&timeout), work).await?.to_string())
    }

    /// A store node is entered as the superuser, and the gate as the app.
    async fn connect(
        &self,
        url: Option<&Text>,
        on: Option<&Targets>,
        database: Option<&Text>,
    ) -> Result<Client> {
        let mut config = Config::new();
        if let Some(url) = url {
            config = self.reachable_url(&self.text(url)?).await?.parse()?;
        } else {
            let (name, server) = self.one(on, Part::Gate).await?;
            let address = self.lookout.relay.address(&name, POSTGRES_PORT)?;
            config
                .hostaddr(address.ip())
                .port(address.port())
                .dbname("app");
            match server.as_part() {
                Some(Part::Store) => config
                    .user(self.superuser().await?)
                    .password(self.superuser_password().await?),
                Some(Part::Gate) => config.user("app").password(self.app_password().await?),
                _ => {
                    return Err(anyhow!(
                        "{name} is no store node or gate; give its `url` instead"
                    ));
                }
            };
        }
        if let Some(database) = database {
            config.dbname(self.text(database)?);
        }
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Yields the status code, or with `field` a part of a successful answer.
    pub(super) async fn http(&self, step: &Http) -> Result<String> {
        let line = self.text(&step.http)?;
        let (method, path) = line.split_once(' ').unwrap_or(("GET", &line));
        ensure!(
            path.starts_with('/'),
            "expected a method and a path, as in \"GET /loans\""
        );
        let (name, server) = self.one(step.on.as_ref(), Part::Distributor).await?;
        let address =
            (self.lookout.relay).address(&name, step.port.unwrap_or(http_port(&server)))?;
        let mut request = Request::builder()
            .method(method)
            .uri(format!("http://{address}{path}"));
        for (header, value) in &step.headers {
            request = request.header(header, self.text(value)?);
        }
        let body = step.body.as_ref().map(|body| self.text(body)).transpose()?;
        let mut request = request.body(Full::from(body.unwrap_or_default()))?;
        if step.body.is_some() {
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().entry(CONTENT_TYPE).or_insert(json);
        }
        let (status, body) = self
            .bounded(step.timeout.as_ref(), self.lookout.send(request))
            .await?;
        let Some(pointer) = &step.field else {
            return Ok(status.as_u16().to_string());
        };
        ensure!(status.is_success(), "{status}: {}", body.trim());
        json_field(&body, pointer)
    }

    pub(super) async fn metric(&self, step: &Metric) -> Result<String> {
        let metric = self.text(&step.metric)?;
        let mut labels = Vec::new();
        for (label, value) in &step.labels {
            labels.push((label, self.text(value)?));
        }
        let mut figures = Vec::new();
        for (name, _) in self.named(&step.of).await? {
            let page = self
                .lookout
                .page(&name, step.port.unwrap_or(ADMIN_PORT), "/metrics");
            let values = series(&page.await?, &metric, &labels);
            ensure!(!values.is_empty(), "{name} reports no such series");
            figures.push(values.iter().sum());
        }
        Ok(combine(&figures, step.combine, step.unit))
    }

    pub(super) async fn exec(
        &self,
        command: &Texts,
        on: &Targets,
        timeout: Option<&Time>,
    ) -> Result<String> {
        let words = command.resolve(&self.values())?;
        let mut arguments: Vec<&str> = words.iter().map(String::as_str).collect();
        if let Texts::One(_) = command {
            arguments.splice(..0, ["sh", "-c"]);
        }
        let containers = self.containers(on).await?;
        let runs = containers.iter().map(async |container| {
            let output = self.project.engine.exec(container, &arguments).await?;
            anyhow::Ok(output.checked()?.trim().to_owned())
        });
        let outputs = self.bounded(timeout, futures_util::future::try_join_all(runs));
        Ok(outputs.await?.join("\n"))
    }

    async fn bounded<T>(
        &self,
        timeout: Option<&Time>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = timeout.map_or(Ok(TIMEOUT), |time| self.time(time))?;
        let answer = tokio::time::timeout(limit, work).await;
        answer.map_err(|_| anyhow!("no answer in {}", humantime::format_duration(limit)))?
    }
}

pub(super) fn json_field(answer: &str, pointer: &str) -> Result<String> {
    let json: serde_json::Value = serde_json::from_str(answer).context("the answer is not JSON")?;
    let field: Option<&serde_json::Value> = json.pointer(pointer);
    let field: &serde_json::Value =
        field.with_context(|| format!("the answer has no {pointer}"))?;
    Ok(field
        .as_str()
        .map_or_else(|| field.to_string(), str::to_owned))
}
