//! Reads the README and the pages in `docs/`.

use std::fs;
use std::path::{Path, PathBuf};

use stackmill_testkit::files_under;

pub struct Page {
    pub path: PathBuf,
    /// The lines outside code blocks.
    pub prose: Vec<String>,
    pub blocks: Vec<CodeBlock>,
}

pub struct CodeBlock {
    /// The file and line, for messages.
    pub place: String,
    pub language: String,
    pub text: String,
}

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub fn pages() -> Vec<Page> {
    let mut paths = files_under(&checkout().join("docs"));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.push(checkout().join("README.md"));
    paths.iter().map(|path| Page::read(path)).collect()
}

impl Page {
    pub fn read(path: &Path) -> Self {
        let mut page = Self { path: path.to_owned(), prose: Vec::new(), blocks: Vec::new() };
        let text = fs::read_to_string(path).unwrap();
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                page.prose.push(line.to_owned());
                continue;
            };
            let body = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```");
            page.blocks.push(CodeBlock {
                place: format!("{}:{number}", path.display()),
                language: language.to_owned(),
                text: body.flat_map(|line| [line, "\n"]).collect(),
            });
        }
        page
    }
}
