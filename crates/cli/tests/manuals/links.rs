//! Follows the manual's links to files and headings.

use crate::pages::{Page, checkout, pages};

/// The targets within the checkout.
fn links(page: &Page) -> Vec<&str> {
    let starts = page.prose.iter().flat_map(|line| line.split("](").skip(1));
    let targets = starts.filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).collect()
}

/// As GitHub makes them.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose.iter().filter(|line| line.starts_with('#'));
    let anchor = |heading: &String| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    headings.map(anchor).collect()
}

#[test]
fn links_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = || anchors(&Page::read(&path)).iter().any(|known| known == anchor);
            if !(path.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_start_page_lists_every_page() {
    let start = Page::read(&checkout().join("docs/README.md"));
    for page in pages() {
        let name = page.path.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || links(&start).contains(&name), "{name}");
    }
}
