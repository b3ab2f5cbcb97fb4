//! What a perf.data says about its kernel and its events.

use stackmill_model::BuildId;
use stackmill_testkit::perf_data::*;

use crate::support::decode;

#[test]
fn only_a_path_that_ends_like_a_module_is_one() {
    let cases = [
        ("/home/j.kovacs/vmlinux", true),
        ("/boot/vmlinux-6.1.0.kona", true),
        ("/home/j.kovacs/x.ko", false),
        ("/lib/modules/x.ko.zst", false),
        ("[x]", false),
    ];
    for (path, is_kernel) in cases {
        let mut writer = Writer::of_app(&[CYCLES]);
        let entry = writer.buffer().u32(u32::MAX).raw([7; 20]).u32(0).padded(path);
        writer.record(67, KERNEL_MODE, entry).sample(at(1, &[0x1001]));
        assert_eq!(
            decode(writer.pipe()).kernel_build_id,
            is_kernel.then(|| BuildId([7; 20].into())),
            "{path}"
        );
    }
}

#[test]
fn each_of_many_events_keeps_its_samples_and_its_rank() {
    const RAW_EVENT: u32 = 4;
    let event_at =
        |config: u64| if config % 3 == 1 { DUMMY } else { Event { kind: RAW_EVENT, config, ..CYCLES } };
    let events: Vec<_> = (0..30_000).map(|config| Event { name: "", ..event_at(config) }).collect();
    let sampled: Vec<_> = (0..events.len()).filter(|&index| events[index].kind == RAW_EVENT).collect();
    let mut writer = Writer::of_app(&events);
    for &index in &sampled {
        writer.sample(at(1 + index as u64, &[0x1001]).of(index));
    }
    let decoded = decode(writer.pipe());
    let found: Vec<_> =
        decoded.samples.iter().map(|sample| (sample.event.rank, sample.event.name.clone())).collect();
    let expected: Vec<_> = (0..).zip(sampled.iter().map(|index| format!("r{index:x}"))).collect();
    assert_eq!(found, expected);
}
