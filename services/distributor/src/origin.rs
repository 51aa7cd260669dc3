//! What a trusted proxy in front says of a request's client.

use hyper::HeaderMap;

/// The address that the nearest proxy saw. Earlier entries may be the client's own invention.
pub fn address(trusted: &HeaderMap) -> Option<&[u8]> {
    last_item(trusted, "x-forwarded-for")
}

pub fn is_https(trusted: &HeaderMap) -> bool {
    last_item(trusted, "x-forwarded-proto").is_some_and(|name| name.eq_ignore_ascii_case(b"https"))
}

fn last_item<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    let line: &[u8] = headers.get_all(name).into_iter().next_back()?.as_bytes();
    let item: &[u8] = line.rsplit(|byte| *byte == b',').next()?;
    Some(item.trim_ascii())
}
