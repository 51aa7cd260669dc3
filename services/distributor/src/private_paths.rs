//! Paths that the public port does not pass on, however they are spelt.

use std::str::FromStr;

use percent_encoding::percent_decode_str;

pub struct PrivatePaths(Vec<String>);

impl PrivatePaths {
    /// The admin paths and the readiness path, unless that is the app's front page.
    pub fn standard(ready_path: &str) -> Self {
        let paths = ["/healthz", "/readyz", "/metrics", ready_path].map(normalise);
        Self(paths.into_iter().filter(|path| !path.is_empty()).collect())
    }

    pub fn contains(&self, path: &str) -> bool {
        let listed = |path: &str| self.0.iter().any(|own| own.eq_ignore_ascii_case(path));
        let odd = |pair: &[u8]| matches!(pair, [b'/', b'/' | b'.'] | [_, b'%' | b';']);
        if path.as_bytes().windows(2).any(odd) {
            listed(&normalise(path))
        } else {
            listed(path.trim_end_matches('/'))
        }
    }
}

impl FromStr for PrivatePaths {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        if list == "none" {
            return Ok(Self(Vec::new()));
        }
        let paths = list.split(',').map(str::trim);
        let paths = paths.map(|path| path.starts_with('/').then(|| normalise(path)));
        let paths: Option<_> = paths.collect();
        paths
            .map(Self)
            .ok_or("write paths that start with /, with commas between, or none")
    }
}

/// The path as the most lenient app would route it, with no trailing slash.
fn normalise(path: &str) -> String {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let mut segments = Vec::new();
    for segment in decoded.split('/') {
        match segment.split_once(';').map_or(segment, |(name, _)| name) {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.iter().flat_map(|name| ["/", name]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_private_path_gets_through() {
        let paths = PrivatePaths::standard("/up/");
        for path in [
            "/metrics",
            "/Metrics/",
            "//metrics",
            "/%6detrics",
            "/loans/../metrics",
            "/./readyz",
            "/healthz;x=1",
            "/up",
        ] {
            assert!(paths.contains(path), "{path}");
        }
        for path in ["/", "/loans", "/metrics2", "/loans/metrics", "/a%20b", "*"] {
            assert!(!paths.contains(path), "{path}");
        }
    }

    #[test]
    fn a_front_page_used_for_readiness_stays_public() {
        assert!(!PrivatePaths::standard("/").contains("/"));
    }
}
