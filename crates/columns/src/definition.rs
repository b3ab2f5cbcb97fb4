//! A location as the values of columns, with an id that comes from them.

use parquet::data_type::ByteArray;
use sha2::{Digest, Sha256};
use stackmill_model::{Frame, Location, pprof};

/// One frame's values.
pub struct FrameValues {
    /// The line, the offset in the file and the address.
    pub numbers: [Option<i64>; 3],
    /// The function, its linkage name, its file, the module, its build ID and the origin.
    pub texts: [Option<ByteArray>; 6],
    pub is_inlined: bool,
}

/// A location as it is stored.
pub struct Definition {
    /// A hash of the content, and so the same in any file.
    pub id: i64,
    /// Outermost first.
    pub frames: Vec<FrameValues>,
}

impl Definition {
    pub fn of(location: &Location) -> Self {
        let module = location.module.as_deref();
        let build_id = module.and_then(|module| module.build_id.as_ref()).map(ToString::to_string);
        let values = |frame: &Frame| {
            let line = (frame.line != 0).then_some(frame.line.into());
            let texts = [
                Some(&*frame.function),
                frame.linkage_name.as_deref(),
                frame.file.as_deref(),
                module.map(|module| &*module.path),
                build_id.as_deref().map(str::as_bytes),
                Some(location.origin.name().as_bytes()),
            ];
            FrameValues {
                numbers: [line, location.offset, location.address].map(|number| number.map(u64::cast_signed)),
                texts: texts.map(|text| text.map(|text| pprof::encode_text(text).into())),
                is_inlined: frame.inlined,
            }
        };
        let frames = Vec::from_iter(location.frames.iter().rev().map(values));
        Self { id: content_id(&frames), frames }
    }
}

fn content_id(frames: &[FrameValues]) -> i64 {
    let mut hasher = Sha256::new();
    for frame in frames {
        let lengths = frame.texts.iter().map(|text| text.as_ref().map(|text| text.len() as i64));
        for number in frame.numbers.into_iter().chain(lengths).chain([Some(frame.is_inlined.into())]) {
            hasher.update([u8::from(number.is_some())]);
            hasher.update(number.unwrap_or(0).to_le_bytes());
        }
        for text in frame.texts.iter().flatten() {
            hasher.update(text.data());
        }
    }
    hasher.finalize().first_chunk().copied().map_or(0, i64::from_le_bytes)
}
