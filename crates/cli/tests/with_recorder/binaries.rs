//! Names outlast their files.

use crate::support::{Bench, User, weight_under};

#[test]
fn a_program_that_is_written_over_and_removed_keeps_its_names() {
    let bench = Bench::new("-O2");
    for build_id in ["sha1", "none"] {
        for name in ["first", "second"] {
            bench.compile(name, &format!("-O2 -Dwork={name}_work -Wl,--build-id={build_id}"));
        }
        bench.record(User::Plain, "", &["sh", "-c", "cp first app; ./app 1; cp second app; ./app 1; rm app"]);
        let stacks = bench.stacks("--comm app --weight samples");
        let [first, second] =
            [";descend;first_work", ";descend;second_work"].map(|frames| weight_under(&stacks, frames));
        assert!(first.min(second) > 0.3 * weight_under(&stacks, ""), "{build_id}: {stacks:#?}");
    }
}
