//! Help, completions and errors.

use crate::support::{Run, devral};

#[test]
fn completions_name_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        Run::of(devral().args(["completions", shell]))
            .ok()
            .says("project-name");
    }
}
