//! The shell, with its history and completion.

use std::path::PathBuf;

use grete_core::{Result, tell};
use rustyline::completion::{Completer, FilenameCompleter};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Editor};

use super::Session;

struct Words {
    /// Keywords and functions, which match in any case.
    fixed: Vec<String>,
    declared: Vec<String>,
    files: FilenameCompleter,
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..at];
        if typed.matches('\'').count() % 2 == 1 {
            let (start, paths) = self.files.complete_path(line, at)?;
            return Ok((start, paths.into_iter().map(|path| path.replacement).collect()));
        }
        let start = typed.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len();
        let word = &typed[start..];
        let fixed = self.fixed.iter().filter(|known| !word.is_empty() && known.starts_with(&word.to_uppercase()));
        let found = std::collections::BTreeSet::from_iter(
            self.declared.iter().filter(|known| known.starts_with(word)).chain(fixed),
        );
        Ok((start, found.into_iter().cloned().collect()))
    }
}

fn is_farewell(text: &str) -> bool {
    ["exit", "quit"].iter().any(|word| text.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let is_whole = grete_sql::split_statements(context.input()).1.is_empty() || is_farewell(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl rustyline::hint::Hinter for Words {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Words {}

impl rustyline::Helper for Words {}

fn history_file() -> Option<PathBuf> {
    let folder = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    std::fs::create_dir_all(&folder).ok().map(|()| folder.join("grete-sql-history"))
}

pub fn run(mut session: Session) -> Result<()> {
    let config = rustyline::Config::builder().completion_type(CompletionType::List).max_history_size(1000)?.build();
    let mut editor = Editor::<Words, FileHistory>::with_config(config)?;
    let fixed = grete_sql::keywords()
        .map(String::from)
        .chain(grete_sql::function_names(&session.app.library.functions))
        .collect();
    editor.set_helper(Some(Words { fixed, declared: Vec::new(), files: FilenameCompleter::new() }));
    let history = history_file();
    // A shell works without its history.
    history.iter().for_each(|file| _ = editor.load_history(file));
    tell!("End each statement with a semicolon. Tab completes, Ctrl-C stops a query, and Ctrl-D leaves.");
    loop {
        let text = match editor.readline("sql> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Ok(text) if is_farewell(&text) => return Ok(()),
            other => other?,
        };
        if !grete_sql::has_secret(&text) {
            editor.add_history_entry(&text)?;
            history.iter().for_each(|file| _ = editor.append_history(file));
        }
        if let Err(error) =
            grete_sql::split_statements(&text).0.into_iter().try_for_each(|statement| session.run(statement))
        {
            tell!("error: {error}");
        }
        editor.helper_mut().into_iter().for_each(|words| words.declared.clone_from(&session.names));
    }
}
