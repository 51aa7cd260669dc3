//! The cluster's one certificate, as client and server configurations.

use std::{io, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use devral_format::text::without_bom;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor, TlsConnector, TlsStream,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};
use tokio_util::either::Either;

/// The name that every peer is verified against. Peers are dialled by address, and share one certificate.
pub const SERVER_NAME: &str = "devral-store";

/// A connection with or without TLS.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// What `ca.crt`, `tls.crt` and `tls.key` allow: to call peers, to answer them, and to answer apps.
#[derive(Clone)]
pub struct Tls {
    connector: TlsConnector,
    peers: TlsAcceptor,
    apps: TlsAcceptor,
    certificate: Arc<[u8]>,
}

impl Tls {
    /// Reads the three files, and refuses a certificate that the peers would refuse.
    pub fn load(dir: impl AsRef<Path>) -> anyhow::Result<Self> {
        let dir = dir.as_ref();
        Self::read(dir).with_context(|| {
            format!(
                "DEVRAL_TLS_DIR ({}) needs ca.crt, tls.crt and tls.key in PEM form; `devral certs` makes them",
                dir.display()
            )
        })
    }

    fn read(dir: &Path) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        for root in certificates(dir, "ca.crt")? {
            roots
                .add(root)
                .context("ca.crt is not a usable authority")?;
        }
        let roots = Arc::new(roots);
        let chain = certificates(dir, "tls.crt")?;
        let key = PrivateKeyDer::from_pem_slice(pem(dir, "tls.key")?.as_bytes())
            .context("tls.key holds no unencrypted private key")?;

        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
        )]
        let crypto = Arc::new(ring::default_provider());
        let servers =
            WebPkiServerVerifier::builder_with_provider(roots.clone(), crypto.clone()).build()?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots, crypto.clone()).build()?;
        let (leaf, issuers, now) = (&chain[0], &chain[1..], UnixTime::now());
        servers
            .verify_server_cert(leaf, issuers, &SERVER_NAME.try_into()?, &[], now)
            .with_context(|| {
                format!("ca.crt does not vouch for tls.crt as the server {SERVER_NAME}")
            })?;
        clients
            .verify_client_cert(leaf, issuers, now)
            .context("tls.crt must be valid for client authentication too")?;

        let connector = ClientConfig::builder_with_provider(crypto.clone())
            .with_safe_default_protocol_versions()?
            .with_webpki_verifier(servers)
            .with_client_auth_cert(chain.clone(), key.clone_key())
            .context("tls.key is not the key of tls.crt")?;
        let server =
            ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
        let peers = server
            .clone()
            .with_client_cert_verifier(clients)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let certificate: Arc<[u8]> = chain[0].as_ref().into();
        let mut apps = server.with_no_client_auth().with_single_cert(chain, key)?;
        // libpq insists on this protocol name with sslnegotiation=direct.
        apps.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self {
            connector: Arc::new(connector).into(),
            peers: Arc::new(peers).into(),
            apps: Arc::new(apps).into(),
            certificate,
        })
    }

    /// The certificate that apps are shown, in DER form.
    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    /// Shakes hands as a client, showing the certificate.
    pub async fn connect(&self, socket: TcpStream) -> io::Result<Stream> {
        let name = ServerName::try_from(SERVER_NAME).map_err(io::Error::other)?;
        Ok(secured(self.connector.connect(name, socket).await?))
    }

    /// Shakes hands with a peer, which must show a certificate from the same authority.
    pub async fn accept_peer(&self, socket: TcpStream) -> io::Result<Stream> {
        Ok(secured(self.peers.accept(socket).await?))
    }

    /// Shakes hands with a PostgreSQL client, which proves itself later by its password.
    pub async fn accept_app(&self, socket: TcpStream) -> io::Result<Stream> {
        Ok(secured(self.apps.accept(socket).await?))
    }
}

fn secured(stream: impl Into<TlsStream<TcpStream>>) -> Stream {
    Either::Right(Box::new(stream.into()))
}

fn pem(dir: &Path, file: &str) -> anyhow::Result<String> {
    let text =
        std::fs::read_to_string(dir.join(file)).with_context(|| format!("cannot read {file}"))?;
    Ok(without_bom(&text).to_owned())
}

/// Never empty.
fn certificates(dir: &Path, file: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem(dir, file)?.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{file} is not valid PEM"))?;
    ensure!(!found.is_empty(), "{file} holds no certificate");
    Ok(found)
}
