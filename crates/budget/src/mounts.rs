//! A container's files, as far as its mounts, configs and secrets show them.

use std::path::{Path, PathBuf};

use crate::compose::{Mount, Project, Service, Supply, file_name};
use crate::note::Remark;

/// What is at a path on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    Text(String),
    /// The names in it.
    Folder(Vec<String>),
    Missing,
    /// Why, in words that can follow a colon.
    Unreadable(String),
}

pub type Host<'a> = &'a dyn Fn(&Path) -> Content;

pub struct Disk<'a> {
    host: Host<'a>,
    working_dir: Option<&'a str>,
    /// By their paths in the container.
    mounts: Vec<(String, Backing<'a>)>,
}

enum Backing<'a> {
    Host(&'a str),
    Inline(&'a str),
    Engine,
}

impl<'a> Disk<'a> {
    pub fn of(project: &'a Project, service: &'a Service, host: Host<'a>) -> Disk<'a> {
        let volumes =
            (service.volumes.iter().filter(|mount| mount.kind != "tmpfs")).filter_map(|mount| {
                let backing = match mount.kind.as_str() {
                    "bind" => Backing::Host(&mount.source),
                    _ => Backing::Engine,
                };
                Some((mount.target.clone()?, backing))
            });
        let configs = (service.configs.iter())
            .map(|mount| supplied(mount, "/", project.configs.get(&mount.source)));
        let secrets = (service.secrets.iter())
            .map(|mount| supplied(mount, "/run/secrets", project.secrets.get(&mount.source)));
        Disk {
            host,
            working_dir: service.working_dir.as_deref(),
            mounts: volumes.chain(configs).chain(secrets).collect(),
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.mounts.iter().map(|(target, _)| target.as_str())
    }

    /// `None` if no mount holds the path, which is then the image's.
    pub fn get(&self, path: &str) -> Option<Content> {
        let holding = (self.mounts.iter()).filter_map(|(target, backing)| {
            Some((Path::new(path).strip_prefix(target).ok()?, backing))
        });
        let (rest, backing) = holding.min_by_key(|(rest, _)| rest.components().count())?;
        Some(match backing {
            Backing::Host(source) => {
                (self.host)(&PathBuf::from_iter(Path::new(source).iter().chain(rest)))
            }
            Backing::Inline(text) => Content::Text(text.replace("$$", "$")),
            Backing::Engine => Content::Unreadable("only the engine has it".to_owned()),
        })
    }

    /// The text of a file that something depends on.
    pub fn text(&self, path: &str) -> Result<String, Remark> {
        let why = match self.get(path) {
            Some(Content::Text(text)) => return Ok(text),
            Some(Content::Unreadable(why)) => why,
            Some(Content::Folder(_)) => "it is a folder".to_owned(),
            Some(Content::Missing) => "it is not on this host".to_owned(),
            None => "it is in the image".to_owned(),
        };
        Err(Remark::Unread {
            path: path.to_owned(),
            why,
        })
    }

    /// The paths in a folder, with those that are mounted into it one by one, in order.
    pub fn list(&self, folder: &str) -> Result<Vec<String>, Remark> {
        let mut paths = match self.get(folder) {
            Some(Content::Folder(names)) => names.iter().map(|name| joined(folder, name)).collect(),
            Some(Content::Unreadable(why)) => {
                return Err(Remark::Unread {
                    path: folder.to_owned(),
                    why,
                });
            }
            _ => Vec::new(),
        };
        let inside = |target: &&str| Path::new(target).parent() == Some(Path::new(folder));
        paths.extend(self.targets().filter(inside).map(str::to_owned));
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// The mounted file that a path in the command stands for. The image's own working folder is
    /// out of sight, so a relative path is tried against each mount.
    pub fn locate(&self, path: &str) -> Option<String> {
        let path = path.trim_start_matches("./");
        if path.starts_with('/') || self.working_dir.is_some() {
            let whole = joined(self.working_dir.unwrap_or("/"), path);
            return self.get(&whole).map(|_| whole);
        }
        let itself = self
            .targets()
            .find(|target| Path::new(target).ends_with(path));
        itself.map(str::to_owned).or_else(|| {
            let mut tried = self
                .targets()
                .flat_map(|target| Path::new(target).ancestors().take(2))
                .map(|folder| joined(&folder.to_string_lossy(), path));
            tried.find(|whole| matches!(self.get(whole), Some(Content::Text(_))))
        })
    }
}

fn supplied<'a>(mount: &Mount, folder: &str, supply: Option<&'a Supply>) -> (String, Backing<'a>) {
    let backing = match supply {
        Some(Supply {
            file: Some(file), ..
        }) => Backing::Host(file),
        Some(Supply {
            content: Some(text),
            ..
        }) => Backing::Inline(text),
        _ => Backing::Engine,
    };
    (
        joined(folder, mount.target.as_ref().unwrap_or(&mount.source)),
        backing,
    )
}

/// `path` itself, if it is absolute.
pub fn joined(folder: &str, path: &str) -> String {
    Path::new(folder).join(path).to_string_lossy().into_owned()
}

pub fn extension(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}
