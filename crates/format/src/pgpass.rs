//! The password file of PostgreSQL's programs.

/// The line for `user` on every server. `*` stands for any user.
pub fn line(user: &str, password: &str) -> String {
    let escaped: String = password.replace('\\', r"\\").replace(':', r"\:");
    format!("*:*:*:{user}:{escaped}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_stays_one_field() {
        assert_eq!(line("*", r"a:b\:"), "*:*:*:*:a\\:b\\\\\\:\n");
    }
}
