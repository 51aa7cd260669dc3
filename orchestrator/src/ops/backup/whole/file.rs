//! A whole cluster's backup is a tar file. `cluster.json` comes first, then each database's dump,
//! and `end` last. Tar wants a size before the contents, so a dump is cut into numbered parts.

use anyhow::{Context, Result, ensure};
use devral_format::stored::{self, Field};
use serde::{Deserialize, Serialize};
use tar::Header;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::ops::backup::{Input, Output};
use crate::ops::transfer::catalog::Catalog;

/// It is also how the file starts.
pub const MANIFEST: &str = "cluster.json";
const END: &str = "end";
const VERSION: u32 = 1;
const BLOCK: u64 = 512;
const PART: u64 = 8 << 20;
const LARGEST_MANIFEST: u64 = 64 << 20;
const DAMAGED: &str = "the file is cut short or damaged; copy it again, or use another backup";

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    #[serde(flatten)]
    catalog: Catalog,
}

fn part_name(database: usize, part: usize) -> String {
    format!("{database}.dump.{part:06}")
}

pub struct Writer<'a>(&'a mut Output);

impl<'a> Writer<'a> {
    pub async fn start(output: &'a mut Output, catalog: Catalog) -> Result<Self> {
        let mut writer = Self(output);
        let manifest = Manifest {
            version: VERSION,
            catalog,
        };
        let text: Vec<u8> = serde_json::to_vec_pretty(&manifest)?;
        writer.member(MANIFEST, &text).await?;
        Ok(writer)
    }

    /// `index` is the database's place in the catalog.
    pub async fn dump(&mut self, index: usize, mut dump: impl AsyncRead + Unpin) -> Result<()> {
        for number in 0.. {
            let mut part: Vec<u8> = Vec::new();
            if (&mut dump).take(PART).read_to_end(&mut part).await? == 0 {
                break;
            }
            self.member(&part_name(index, number), &part).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        self.member(END, b"").await?;
        self.0.write_all(&[0; 2 * BLOCK as usize]).await?;
        Ok(self.0.flush().await?)
    }

    async fn member(&mut self, name: &str, contents: &[u8]) -> Result<()> {
        let mut header: Header = Header::new_ustar();
        header.set_path(name)?;
        header.set_size(contents.len() as u64);
        header.set_mode(0o600);
        header.set_cksum();
        let padding: Vec<u8> = vec![0; padding(contents.len() as u64) as usize];
        for bytes in [header.as_bytes(), contents, &padding] {
            self.0.write_all(bytes).await?;
        }
        Ok(())
    }
}

fn padding(size: u64) -> u64 {
    size.next_multiple_of(BLOCK) - size
}

pub struct Reader {
    input: Input,
    /// The name and size of the member whose contents come next.
    next: (String, u64),
}

impl Reader {
    pub async fn open(mut input: Input) -> Result<(Self, Catalog)> {
        let next: (String, u64) = header(&mut input).await.context(DAMAGED)?;
        ensure!(next.0 == MANIFEST && next.1 <= LARGEST_MANIFEST, DAMAGED);
        let (mut reader, mut text) = (Self { input, next }, Vec::new());
        reader.advance(&mut text).await?;
        let manifest: Manifest = stored::from_json(&text, Field::Version, VERSION)
            .with_context(|| format!("cannot read the backup's {MANIFEST}"))?;
        Ok((reader, manifest.catalog))
    }

    /// Dumps are read in order.
    pub async fn dump(&mut self, index: usize, mut output: impl AsyncWrite + Unpin) -> Result<()> {
        ensure!(self.next.0 == part_name(index, 0), DAMAGED);
        for number in 0.. {
            if self.next.0 != part_name(index, number) {
                break;
            }
            self.advance(&mut output).await?;
        }
        Ok(output.shutdown().await?)
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.next.0 == END, DAMAGED);
        Ok(())
    }

    async fn advance(&mut self, output: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let size: u64 = self.next.1;
        tokio::io::copy(&mut (&mut self.input).take(size), output).await?;
        let mut padding: Vec<u8> = vec![0; padding(size) as usize];
        self.input.read_exact(&mut padding).await.context(DAMAGED)?;
        self.next = header(&mut self.input).await.context(DAMAGED)?;
        Ok(())
    }
}

async fn header(input: &mut Input) -> Result<(String, u64)> {
    let mut header: Header = Header::new_ustar();
    input.read_exact(header.as_mut_bytes()).await?;
    Ok((header.path()?.display().to_string(), header.size()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Cursor;

    async fn read(file: &[u8]) -> Result<[Vec<u8>; 2]> {
        let (mut reader, _) = Reader::open(Box::new(Cursor::new(file.to_vec()))).await?;
        let mut dumps: [Vec<u8>; 2] = Default::default();
        for (index, dump) in dumps.iter_mut().enumerate() {
            reader.dump(index, dump).await?;
        }
        reader.finish().map(|()| dumps)
    }

    #[tokio::test]
    async fn dumps_come_back_whole_and_any_tar_lists_them_and_a_cut_is_noticed() {
        let dumps = [vec![7; PART as usize + 3], b"second".to_vec()];
        let mut file: Vec<u8> = Vec::new();
        let mut writer = Writer::start(&mut file, Catalog::default()).await.unwrap();
        for (index, dump) in dumps.iter().enumerate() {
            writer.dump(index, &dump[..]).await.unwrap();
        }
        writer.finish().await.unwrap();
        assert!(read(&file).await.unwrap() == dumps);

        let mut archive = tar::Archive::new(&file[..]);
        let names = archive
            .entries()
            .unwrap()
            .map(|it| it.unwrap().path().unwrap().display().to_string());
        let expected = [
            "cluster.json",
            "0.dump.000000",
            "0.dump.000001",
            "1.dump.000000",
            "end",
        ];
        assert_eq!(Vec::from_iter(names), expected);
        for cut in [100, 600, 5000, file.len() - 1025] {
            assert!(
                read(&file[..cut])
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("cut short")
            );
        }
    }
}
