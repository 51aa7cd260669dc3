//! How frameworks and images spell the numbers. Supporting another one means adding a row.

/// Labels, which override whatever else a service says.
pub mod label {
    pub const DATABASE: &str = "devral.database";
    pub const POOL_SIZE: &str = "devral.pool-size";
    pub const PROCESSES: &str = "devral.processes";
    pub const MAX_CONNECTIONS: &str = "devral.max-connections";
}

pub struct PoolVariable {
    pub size: &'static str,
    /// The variable for connections opened beyond the size, and how many if it is unset.
    pub overflow: Option<(&'static str, u64)>,
}

const fn plain(size: &'static str) -> PoolVariable {
    PoolVariable {
        size,
        overflow: None,
    }
}

const fn plus(size: &'static str, overflow: &'static str, default: u64) -> PoolVariable {
    PoolVariable {
        size,
        overflow: Some((overflow, default)),
    }
}

pub const SQLALCHEMY_OVERFLOW: u64 = 10;

/// The first that is set wins. Names match in any case and with any punctuation. Other names are
/// known by their shape.
pub const POOL_VARIABLES: &[PoolVariable] = &[
    plain("SPRING_DATASOURCE_HIKARI_MAXIMUM_POOL_SIZE"),
    plain("SPRING_R2DBC_POOL_MAX_SIZE"),
    plain("QUARKUS_DATASOURCE_JDBC_MAX_SIZE"),
    plain("KC_DB_POOL_MAX_SIZE"),
    plus(
        "SQLALCHEMY_POOL_SIZE",
        "SQLALCHEMY_MAX_OVERFLOW",
        SQLALCHEMY_OVERFLOW,
    ),
    plus(
        "AIRFLOW__DATABASE__SQL_ALCHEMY_POOL_SIZE",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_MAX_OVERFLOW",
        SQLALCHEMY_OVERFLOW,
    ),
    plain("PGRST_DB_POOL"),
    plain("PG__POOL__MAX_SIZE"),
    plain("HASURA_GRAPHQL_PG_CONNECTIONS"),
    plain("DB_POSTGRESDB_POOL_SIZE"),
    plain("GF_DATABASE_MAX_OPEN_CONN"),
    plain("DB_MAX_OPEN_CONNS"),
    plus("DATABASE_POOL_SIZE", "DATABASE_MAX_OVERFLOW", 0),
    plus("DB_POOL_SIZE", "DB_MAX_OVERFLOW", 0),
    plain("DATABASE_POOL_MAX"),
    plain("DB_POOL_MAX"),
    plain("DATABASE_POOL"),
    plain("DB_POOL"),
    plain("POOL_SIZE"),
    plain("RAILS_MAX_THREADS"),
    plain("DEVRAL_POOL_SIZE"),
];

/// How the name of a pool's size ends.
pub const POOL_ENDINGS: &[&str] = &[
    "pool",
    "poolsize",
    "poolmax",
    "poolmaxsize",
    "poollimit",
    "poolconnections",
    "maxsize",
    "maxconn",
    "maxconns",
    "maxconnections",
    "maximumconnections",
    "connectionlimit",
    "maxopen",
    "maxopenconn",
    "maxopenconns",
    "maxopenconnections",
    "maxactive",
    "cpmax",
];
/// Words that make it some other number of the pool.
pub const NOT_THE_SIZE: &[&str] = &["min", "minimum", "idle", "initial", "init", "reserve"];
pub const DATABASE_WORDS: &[&str] = &[
    "db",
    "database",
    "databases",
    "datasource",
    "pg",
    "postgres",
    "postgresql",
    "sql",
    "jdbc",
    "r2dbc",
    "hikari",
    "sqlalchemy",
    "ecto",
    "repo",
    "orm",
    "typeorm",
    "knex",
    "prisma",
    "sequelize",
];
/// Words that say nothing of whose pool or address it is.
pub const PLAIN_WORDS: &[&str] = &[
    "max",
    "maximum",
    "pool",
    "size",
    "open",
    "conn",
    "conns",
    "connection",
    "connections",
    "limit",
    "active",
    "cp",
    "overflow",
    "url",
    "uri",
    "dsn",
    "host",
    "hostname",
    "port",
    "user",
    "username",
    "name",
    "string",
    "strings",
    "args",
    "options",
    "settings",
    "default",
    "main",
    "primary",
    "production",
    "app",
    "spring",
    "alchemy",
];
pub const READER_WORDS: &[&str] = &[
    "read",
    "reads",
    "reader",
    "readonly",
    "ro",
    "replica",
    "replicas",
    "standby",
    "secondary",
    "slave",
];
/// A word that starts with one of these is about something other than PostgreSQL in production.
pub const OTHER_WORDS: &[&str] = &[
    "redis",
    "valkey",
    "memcache",
    "mongo",
    "mysql",
    "maria",
    "mssql",
    "sqlite",
    "clickhouse",
    "elastic",
    "influx",
    "amqp",
    "rabbit",
    "kafka",
    "broker",
    "smtp",
    "mail",
    "ldap",
    "http",
    "s3",
    "thread",
    "test",
    "development",
];
pub const OTHER_SCHEMES: &[&str] = &[
    "http", "https", "ws", "wss", "redis", "rediss", "amqp", "smtp",
];

/// In URLs and connection strings.
pub const POOL_PARAMETERS: &[&str] = &[
    "Maximum Pool Size",
    "MaxPoolSize",
    "pool_max_conns",
    "connection_limit",
    "maxSize",
    "pool_size",
    "pool",
];
pub const HOST_PARAMETERS: &[&str] = &["host", "server", "data source"];
pub const NAME_PARAMETERS: &[&str] = &["dbname", "database"];
pub const USER_PARAMETERS: &[&str] = &["user", "username", "user id"];

/// A variable whose name holds one of these may name a database's host.
pub const HOST_VARIABLES: &[&str] = &[
    "host", "server", "addr", "endpoint", "seeds", "socket", "url",
];
/// Names under which a container reaches its host.
pub const DOCKER_HOSTS: &[&str] = &["host.docker.internal", "172.17.0.1"];
pub const LOOPBACK: &[&str] = &["localhost", "127.0.0.1", "0.0.0.0"];
pub const SOCKET_FOLDERS: &[&str] = &["/var/run/postgresql", "/run/postgresql"];

/// A mounted file with one of these is read.
pub const CONFIG_EXTENSIONS: &[&str] = &[
    "yml",
    "yaml",
    "toml",
    "ini",
    "conf",
    "cfg",
    "json",
    "hjson",
    "properties",
    "env",
    "xml",
    "py",
    "rb",
    "exs",
    "js",
    "php",
];
/// In a mounted folder, so is one whose name starts with one of these words.
pub const CONFIG_STEMS: &[&str] = &[
    "env",
    "config",
    "configuration",
    "settings",
    "application",
    "appsettings",
    "database",
    "production",
    "local",
    "runtime",
    "pgbouncer",
];

pub const PROCESS_VARIABLES: &[&str] = &[
    "GUNICORN_WORKERS",
    "UVICORN_WORKERS",
    "PUMA_WORKERS",
    "UWSGI_PROCESSES",
    "UWSGI_WORKERS",
    "WEB_CONCURRENCY",
];

/// A program that forks.
pub struct Launcher {
    pub program: &'static str,
    /// Its flags for the number of processes.
    pub flags: &'static [&'static str],
    /// Its flags that name a file of settings.
    pub file_flags: &'static [&'static str],
    /// The file that it reads when none is named.
    pub usual_file: Option<&'static str>,
}

const fn launcher(program: &'static str, flags: &'static [&'static str]) -> Launcher {
    Launcher {
        program,
        flags,
        file_flags: &[],
        usual_file: None,
    }
}

pub const LAUNCHERS: &[Launcher] = &[
    Launcher {
        file_flags: &["--config", "-c"],
        usual_file: Some("gunicorn.conf.py"),
        ..launcher("gunicorn", &["--workers", "-w"])
    },
    launcher("uvicorn", &["--workers"]),
    launcher("fastapi", &["--workers"]),
    Launcher {
        file_flags: &["--config", "-c"],
        ..launcher("hypercorn", &["--workers", "-w"])
    },
    launcher("granian", &["--workers"]),
    Launcher {
        file_flags: &["--config", "-C"],
        usual_file: Some("config/puma.rb"),
        ..launcher("puma", &["--workers", "-w"])
    },
    Launcher {
        usual_file: Some("config/puma.rb"),
        ..launcher("rails", &[])
    },
    Launcher {
        file_flags: &["--ini", "--yaml"],
        ..launcher("uwsgi", &["--processes", "--workers", "-p"])
    },
    launcher("celery", &["--autoscale", "--concurrency", "-c"]),
    launcher("pm2-runtime", &["--instances", "-i"]),
    launcher("pm2", &["--instances", "-i"]),
];
/// How the name of a number of processes ends.
pub const PROCESS_KEYS: &[&str] = &["workers", "processes", "instances"];
/// Programs that start others, of which only they know.
pub const SUPERVISORS: &[&str] = &[
    "supervisord",
    "foreman",
    "honcho",
    "concurrently",
    "php-fpm",
];

/// Anyone may call an image `postgres`. These keep its default limit.
pub const STOCK_POSTGRES: &[&str] = &[
    "library/postgres",
    "amd64/postgres",
    "arm64v8/postgres",
    "immich-app/postgres",
];
/// The last part of an image's name.
pub const SERVER_IMAGES: &[&str] = &[
    "postgres",
    "postgresql",
    "postgresql-repmgr",
    "postgis",
    "pgvector",
    "pgvecto-rs",
    "pgautoupgrade",
    "paradedb",
    "timescaledb",
    "timescaledb-ha",
    "citus",
];
/// With one of these, an image that is named like a server's is one.
pub const SERVER_VARIABLES: &[&str] = &[
    "POSTGRES_PASSWORD",
    "POSTGRES_PASSWORD_FILE",
    "POSTGRES_HOST_AUTH_METHOD",
    "POSTGRESQL_PASSWORD",
];
pub const OTHER_ENGINES: &[&str] = &["sqlite", "sqlite3", "mysql", "mariadb", "file"];
/// The images of databases that are not PostgreSQL.
pub const OTHER_DATABASES: &[&str] =
    &["mysql", "mariadb", "mongo", "clickhouse-server", "influxdb"];
/// A server's image that runs one of these in place of the server is a client.
pub const CLIENT_PROGRAMS: &[&str] = &[
    "psql",
    "pg_dump",
    "pg_dumpall",
    "pg_restore",
    "pgbench",
    "pg_isready",
];

pub const POOLER_IMAGES: &[&str] = &["pgbouncer", "docker-pgbouncer"];
/// PgBouncer's settings. A variable may have `PGBOUNCER_` before the name.
pub const POOLER_RESERVE: &str = "reserve_pool_size";
pub const POOLER_SIZE: &str = "default_pool_size";
pub const POOLER_CAP: &str = "max_db_connections";

/// A name without its case and punctuation, which frameworks disregard too.
pub fn folded(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}
