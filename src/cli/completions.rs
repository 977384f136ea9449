//! `completions`: the script that lets a shell complete this program's commands.

use std::io::Write;
use std::path::Path;

use grete_core::Result;

/// Prints the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(grete completions bash)")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut definition: clap::Command, program: &Path) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut definition,
            program.file_name().unwrap_or_default().to_string_lossy(),
            &mut script,
        );
        Ok(super::stdout::Stdout.write_all(&script)?)
    }
}
