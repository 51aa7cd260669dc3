//! What a user who has logged in asks of each app, and which answers are a success.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{ACCEPT, CONTENT_TYPE, COOKIE, LOCATION, SET_COOKIE};
use hyper::{Method, Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::time::timeout;

use crate::writer::{HttpClient, connect};

/// Longer than any outage here, so that a request that is held is not taken for a failure.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How much of a failure's body tells it from another.
const EXCERPT: usize = 160;
const GROUPS: &str = "/admin/auth/group/";
const NEW_GROUP: &str = "/admin/auth/group/add/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum App {
    Django,
    Miniflux,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Read(&'static str),
    /// Adds a group to Django or a category to Miniflux, with a number for its name.
    Write,
}

impl App {
    pub const ALL: [Self; 2] = [Self::Django, Self::Miniflux];

    pub fn name(self) -> &'static str {
        match self {
            Self::Django => "Django",
            Self::Miniflux => "Miniflux",
        }
    }

    pub fn service(self) -> &'static str {
        match self {
            Self::Django => "django",
            Self::Miniflux => "miniflux",
        }
    }

    pub fn steps(self) -> &'static [Step] {
        match self {
            Self::Django => &[Step::Read("/admin/"), Step::Read(NEW_GROUP), Step::Write],
            Self::Miniflux => &[Step::Read("/v1/entries"), Step::Write],
        }
    }

    /// The query that lists the numbers that were written.
    pub fn stored(self) -> &'static str {
        match self {
            Self::Django => "SELECT name::bigint FROM auth_group",
            Self::Miniflux => "SELECT title::bigint FROM categories WHERE title ~ '^[0-9]+$'",
        }
    }

    fn judge(self, step: Step, response: &Response<Bytes>) -> Result<(), Failure> {
        let status: u16 = response.status().as_u16();
        let is_success: bool = match (self, step) {
            (_, Step::Read(_)) => status == 200,
            // A form that is refused comes back with 200, and a lost login redirects elsewhere.
            (Self::Django, Step::Write) => {
                status == 302
                    && response
                        .headers()
                        .get(LOCATION)
                        .is_some_and(|to| to == GROUPS)
            }
            (Self::Miniflux, Step::Write) => status == 201,
        };
        if is_success {
            return Ok(());
        }
        let body = String::from_utf8_lossy(response.body());
        let excerpt: String = body.chars().take(EXCERPT).collect();
        Err(Failure::Answer(status, excerpt.replace('\n', " ")))
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    /// Its status, and the start of its body.
    Answer(u16, String),
    NoAnswer(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answer(status, body) => write!(formatter, "{status}: {body}"),
            Self::NoAnswer(reason) => write!(formatter, "no answer: {reason}"),
        }
    }
}

#[derive(Clone)]
pub struct Visitor {
    pub app: App,
    port: u16,
    client: HttpClient,
    cookies: BTreeMap<String, String>,
    /// Django's token against forged forms, or Miniflux's API key.
    token: String,
}

impl Visitor {
    pub async fn log_in(app: App, port: u16, password: &str, url: &str) -> anyhow::Result<Self> {
        let mut visitor = Self {
            app,
            port,
            // A connection for each request, so that the library has none to send again.
            client: Client::builder(TokioExecutor::new())
                .pool_max_idle_per_host(0)
                .build_http(),
            cookies: BTreeMap::new(),
            token: String::new(),
        };
        match app {
            App::Django => visitor.fill_in_login(password).await?,
            App::Miniflux => visitor.store_key(password, url).await?,
        }
        Ok(visitor)
    }

    async fn fill_in_login(&mut self, password: &str) -> anyhow::Result<()> {
        let path: &str = "/admin/login/";
        self.keep_cookies(&self.send(Method::GET, path, String::new()).await?)?;
        let form: String = format!("username=admin&password={password}");
        self.keep_cookies(&self.send(Method::POST, path, form).await?)?;
        ensure!(self.cookies.contains_key("sessionid"), "its login failed");
        Ok(())
    }

    fn keep_cookies(&mut self, response: &Response<Bytes>) -> anyhow::Result<()> {
        for cookie in response.headers().get_all(SET_COOKIE) {
            let pair: Option<&str> = cookie.to_str()?.split(';').next();
            if let Some((name, value)) = pair.and_then(|pair| pair.split_once('=')) {
                self.cookies.insert(name.to_owned(), value.to_owned());
            }
        }
        let token: Option<String> = self.cookies.get("csrftoken").cloned();
        self.token = token.with_context(|| format!("it answered {}", response.status()))?;
        Ok(())
    }

    /// Miniflux's API cannot issue a key, and a password would cost each request a bcrypt.
    async fn store_key(&mut self, key: &str, url: &str) -> anyhow::Result<()> {
        // It listens only once it has made its tables and its user.
        self.send(Method::GET, "/healthcheck", String::new())
            .await?;
        let insert: &str = "INSERT INTO api_keys (user_id, token, description) \
                            SELECT id, $1, 'bench' FROM users ON CONFLICT DO NOTHING";
        connect(url).await?.execute(insert, &[&key]).await?;
        self.token = key.to_owned();
        Ok(())
    }

    pub async fn take(&self, step: Step, number: i64) -> Result<(), Failure> {
        let (method, path, body): (Method, &str, String) = match (self.app, step) {
            (_, Step::Read(path)) => (Method::GET, path, String::new()),
            (App::Django, Step::Write) => (Method::POST, NEW_GROUP, format!("name={number}")),
            (App::Miniflux, Step::Write) => {
                let category: String = format!(r#"{{"title":"{number}"}}"#);
                (Method::POST, "/v1/categories", category)
            }
        };
        match self.send(method, path, body).await {
            Ok(response) => self.app.judge(step, &response),
            Err(error) => Err(Failure::NoAnswer(format!("{error:#}"))),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> anyhow::Result<Response<Bytes>> {
        let url: String = format!("http://127.0.0.1:{}{path}", self.port);
        let request = Request::builder().method(method).uri(url);
        let cookies = self.cookies.iter();
        let cookies: String = cookies
            .flat_map(|(name, value)| [name, "=", value, ";"])
            .collect();
        let request = match self.app {
            App::Django => request
                // An error's page then starts with the error.
                .header(ACCEPT, "text/plain")
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .header(COOKIE, cookies)
                .header("X-CSRFToken", &self.token),
            App::Miniflux => request
                .header(CONTENT_TYPE, "application/json")
                .header("X-Auth-Token", &self.token),
        };
        let exchange = async {
            let response = self.client.request(request.body(Full::from(body))?).await?;
            let (head, body) = response.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        timeout(TIMEOUT, exchange).await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_form_or_a_lost_login_is_no_success() {
        for (app, step, status, location, is_success) in [
            (App::Django, Step::Write, 302, GROUPS, true),
            (App::Django, Step::Write, 302, "/admin/login/", false),
            (App::Django, Step::Write, 200, "", false),
            (App::Django, Step::Read("/"), 200, "", true),
            (App::Django, Step::Read("/"), 302, GROUPS, false),
            (App::Miniflux, Step::Write, 201, "", true),
            (App::Miniflux, Step::Write, 500, "", false),
        ] {
            let response = Response::builder()
                .status(status)
                .header(LOCATION, location);
            let outcome = app.judge(step, &response.body("a\nb".into()).unwrap());
            let failure = Failure::Answer(status, "a b".into());
            assert_eq!(outcome.err(), (!is_success).then_some(failure));
        }
    }
}
