//! Puts the page together from its parts, which are all in the binary.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use stackmill_model::{Diagnostic, Timeline};

use crate::overview::About;

/// The page's modules, each after those that it imports.
const MODULES: [&str; 30] = [
    include_str!("../page/dom.js"),
    include_str!("../page/canvas.js"),
    include_str!("../page/format.js"),
    include_str!("../page/names.js"),
    include_str!("../page/state.js"),
    include_str!("../page/search.js"),
    include_str!("../page/figures.js"),
    include_str!("../page/command.js"),
    include_str!("../page/causes.js"),
    include_str!("../page/unpack.js"),
    include_str!("../page/offline-stacks.js"),
    include_str!("../page/offline-flame.js"),
    include_str!("../page/offline-noise.js"),
    include_str!("../page/offline-tables.js"),
    include_str!("../page/offline-when.js"),
    include_str!("../page/offline.js"),
    include_str!("../page/backend.js"),
    include_str!("../page/header.js"),
    include_str!("../page/heat.js"),
    include_str!("../page/lanes.js"),
    include_str!("../page/when.js"),
    include_str!("../page/threads.js"),
    include_str!("../page/labels.js"),
    include_str!("../page/filters.js"),
    include_str!("../page/flame.js"),
    include_str!("../page/table.js"),
    include_str!("../page/source.js"),
    include_str!("../page/verdict.js"),
    include_str!("../page/keys.js"),
    include_str!("../page/main.js"),
];

/// With `data`, the page answers itself.
pub(crate) fn html(data: Option<&[u8]>) -> String {
    // A file cannot import from itself, so the modules become one.
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    let script: String =
        lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect();
    let style = include_str!("../page/style.css");
    let body = include_str!("../page/body.html");
    let [script_hash, style_hash] =
        [&*script, style].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let network = if data.is_some() { "'none'" } else { "'self'" };
    let data = data.map(|data| {
        format!(
            "<script id=\"data\" type=\"application/octet-stream\">{}</script>\n",
            BASE64_STANDARD.encode(data)
        )
    });
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; connect-src {network}; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>stackmill</title>
<style>{style}</style>
</head>
<body>
{body}{}<script type="module">{script}</script>
</body>
</html>
"#,
        data.unwrap_or_default()
    )
}

/// Writes the page as one file. If that had to drop detail, returns the warning that the page shows.
pub fn write_offline(
    timeline: Timeline,
    about: About,
    out: &mut dyn Write,
) -> io::Result<Option<Diagnostic>> {
    let (data, warning) = crate::pack::pack(timeline, about)?;
    out.write_all(html(Some(&data)).as_bytes())?;
    Ok(warning)
}
