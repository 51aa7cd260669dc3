//! The URL of the server to import from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use devral_cluster::api::POSTGRES_PORT;
use percent_encoding::percent_decode_str;
use url::Url;

const FORM: &str = "the source must be a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE, \
    with any @ / ? # or % in the password written as %40 %2F %3F %23 or %25";

/// It holds a password: never print it.
#[derive(Clone, Default)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    /// The one in which to read the list of the others.
    pub database: String,
    /// Further keywords of libpq's, such as `sslmode`.
    pub options: BTreeMap<String, String>,
}

impl Address {
    /// No error repeats the text.
    pub fn parse(text: &str) -> Result<Self> {
        let url: Url = text.trim().parse().ok().context(FORM)?;
        ensure!(
            ["postgres", "postgresql"].contains(&url.scheme()) && url.fragment().is_none(),
            FORM
        );
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        // libpq, unlike a web form, takes a plus for a plus.
        let pairs = url
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').context(FORM));
        let mut options: BTreeMap<String, String> = pairs
            .map(|pair| pair.map(|(name, value)| (decode(name), decode(value))))
            .collect::<Result<_>>()?;
        let is_keyword =
            |name: &String| name.chars().all(|it| it.is_ascii_lowercase() || it == '_');
        ensure!(options.keys().all(is_keyword), FORM);
        let mut take = |name: &str, part: Option<&str>| {
            (options.remove(name).or(part.map(decode))).filter(|value| !value.is_empty())
        };
        let host: String = take("host", url.host_str()).context(FORM)?;
        let port: Option<String> = take("port", None);
        let user: String = take("user", Some(url.username())).unwrap_or("postgres".to_owned());
        let password: Option<String> = take("password", url.password());
        let database: Option<String> = take("dbname", url.path().strip_prefix('/'));
        Ok(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: match port {
                Some(port) => port.parse().context(FORM)?,
                None => url.port().unwrap_or(POSTGRES_PORT),
            },
            database: database.unwrap_or("postgres".to_owned()),
            user,
            password,
            options,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_libpq_reads_it() {
        let it = Address::parse(" postgresql://a%40b:p%2F+@[::1]:6000/my%20db?sslmode=require\r\n")
            .unwrap();
        assert_eq!((&*it.user, it.password.as_deref()), ("a@b", Some("p/+")));
        assert_eq!((&*it.host, it.port, &*it.database), ("::1", 6000, "my db"));
        assert_eq!(it.options["sslmode"], "require");
        let it = Address::parse("postgres://shop_db_1?password=a+b").unwrap();
        assert_eq!(
            (&*it.user, it.password.as_deref()),
            ("postgres", Some("a+b"))
        );
        assert!(it.options.is_empty());
    }

    #[test]
    fn a_mistake_does_not_show_the_password() {
        for text in [
            "db:5432",
            "mysql://u:secret@db",
            "postgres://u:secret#@db",
            "postgres://u:secret/@db",
        ] {
            let error = format!("{:#}", Address::parse(text).err().unwrap());
            assert!(error.contains("such as postgres://") && !error.contains("secret"));
        }
    }
}
