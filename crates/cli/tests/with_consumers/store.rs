//! The manual's SQL on a store, in DuckDB.

use serde_json::{Value, json};
use stackmill_testkit::Folder;

use crate::consumers::python;

const PROGRAM: &str = r#"
import duckdb, json, re, sys
views, _, *queries = re.findall(r"```sql\n(.*?)```", sys.argv[1], re.DOTALL)
duckdb.sql(views)
print(json.dumps([duckdb.sql(query).fetchall() for query in queries], default=str))
"#;

#[test]
fn duckdb_answers_the_manuals_questions() {
    let sample = |leaf: &str, weight: u64| {
        format!("app 7 1.0: {weight} cpu-clock:\n\t20 {leaf} (/app)\n\t10 main (/app)\n\n")
    };
    let folder = Folder::empty()
        .with("in/a/2026-12-14T01:00:00Z/perf.txt", sample("parse", 5) + &sample("draw", 2))
        .with("in/a/2026-12-15T01:00:00Z/perf.txt", sample("parse", 30))
        .with("in/b/2026-12-15T02:00:00Z/perf.txt", sample("draw", 100));
    folder.stackmill("batch in --path-labels {host}/{date}/* --store history").ok();
    let manual = include_str!("../../../../docs/history.md");
    let answers: Value = serde_json::from_str(&python(&folder, PROGRAM, manual)).unwrap();
    assert_eq!(answers[0], json!([["draw", 102], ["parse", 35]]));
    assert_eq!(
        answers[1],
        json!([["2026-12-14", "a", 7], ["2026-12-15", "a", 30], ["2026-12-15", "b", 100]])
    );
}
