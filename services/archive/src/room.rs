//! The archiver's volumes often share a disk with the store's, and must never fill it.

use anyhow::ensure;

/// Under this, WAL is no longer put in a repository on a volume. The nodes stop at 32 MB.
pub const FOR_WAL: u64 = 256 << 20;
/// Under this, a backup or a restore ends, so that the WAL can go on.
pub const FOR_A_COPY: u64 = 512 << 20;

pub fn check(folder: &str, needed: u64) -> anyhow::Result<()> {
    let disk = nix::sys::statvfs::statvfs(folder)?;
    let free: u64 = disk.blocks_available() * disk.fragment_size();
    ensure!(
        free >= needed,
        "the volume at {folder} has {} MB free, and needs {}: free some space",
        free >> 20,
        needed >> 20
    );
    Ok(())
}

/// Runs work that writes much, and ends it if the disk is nearly full.
pub async fn guard<T>(
    folder: &str,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let watch = async {
        loop {
            check(folder, FOR_A_COPY)?;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    };
    tokio::select! {
        biased;
        full = watch => full,
        done = work => done,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn more_than_a_disk_has_is_refused() {
        assert!(super::check("/", 0).is_ok());
        let refusal = super::check("/", u64::MAX).unwrap_err();
        assert!(refusal.to_string().contains("free some space"));
    }
}
