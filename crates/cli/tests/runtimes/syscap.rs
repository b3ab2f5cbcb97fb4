//! Writes Sysprof captures. Padding holds leftovers, as that of real ones can.

pub const ORIGIN: u64 = 5_000_000_000;
pub const KERNEL: u64 = -128i64 as u64;
pub const USER: u64 = -512i64 as u64;
const LEFTOVER: u8 = b'@';

pub struct Capture {
    pub bytes: Vec<u8>,
    /// Where the header and each frame end.
    pub ends: Vec<usize>,
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn fixed(text: &str, len: usize) -> Vec<u8> {
    text.bytes().chain([0]).chain(std::iter::repeat(LEFTOVER)).take(len).collect()
}

/// The content of `__symbols__`, from each name's pid, start and end.
pub fn symbols(names: &[(u32, u64, u64, &str)]) -> Vec<u8> {
    let (mut records, mut texts) = (Vec::new(), Vec::new());
    for &(pid, start, end, name) in names {
        let offset = 32 * (names.len() + 1) + texts.len();
        records.extend(words(&[start, end, u64::from(pid) | (offset as u64) << 32, 0]));
        texts.extend(name.bytes().chain([0]));
    }
    [records, vec![0; 32], texts].concat()
}

/// Times are nanoseconds from the origin, and stacks are innermost first.
impl Capture {
    pub fn new() -> Self {
        let mut bytes = vec![0x5e, 0x97, 0xca, 0xfd, 1, 1, 0, 0];
        bytes.extend(fixed("2026-01-01T00:00:00Z", 64));
        bytes.extend(words(&[ORIGIN, 2 * ORIGIN]));
        bytes.resize(256, 0);
        Self { bytes, ends: vec![256] }
    }

    pub fn frame(&mut self, kind: u8, time: u64, pid: u32, parts: &[&[u8]]) -> &mut Self {
        let (body, start) = (parts.concat(), self.bytes.len());
        let len = (24 + body.len()).next_multiple_of(8);
        self.bytes.extend(words(&[len as u64 | u64::from(pid) << 32, ORIGIN + time, kind.into()]));
        self.bytes.extend(body);
        self.bytes.resize(start + len, LEFTOVER);
        self.ends.push(start + len);
        self
    }

    pub fn sample(&mut self, time: u64, pid: u32, tid: u32, stack: &[u64]) -> &mut Self {
        self.frame(2, time, pid, &[&words(&[stack.len() as u64 | u64::from(tid) << 32]), &words(stack)])
    }

    pub fn allocation(&mut self, time: u64, pid: u32, tid: u32, size: u64, stack: &[u64]) -> &mut Self {
        self.frame(
            14,
            time,
            pid,
            &[&words(&[0x9000, size, u64::from(tid) | (stack.len() as u64) << 32]), &words(stack)],
        )
    }

    /// `place` is the start, the end and the file offset. A build ID follows the path's NUL.
    pub fn map(&mut self, time: u64, pid: u32, place: [u64; 3], path: &str) -> &mut Self {
        self.frame(3, time, pid, &[&words(&place), &[0; 8], path.as_bytes(), &[0]])
    }

    pub fn process(&mut self, time: u64, pid: u32, name: &str) -> &mut Self {
        self.frame(4, time, pid, &[name.as_bytes(), &[0]])
    }

    pub fn fork(&mut self, time: u64, parent: u32, child: u32) -> &mut Self {
        self.frame(5, time, parent, &[&child.to_le_bytes()])
    }

    pub fn jit(&mut self, address: u64, name: &str) -> &mut Self {
        self.frame(7, 0, 999, &[&1u32.to_le_bytes(), &address.to_le_bytes(), name.as_bytes(), &[0]])
    }

    pub fn counter(&mut self, time: u64, id: u32, name: &str, is_real: bool, bits: u64) -> &mut Self {
        let (texts, id) =
            ([fixed("Group", 32), fixed(name, 32), fixed("", 52)].concat(), id | u32::from(is_real) << 24);
        self.frame(8, time, u32::MAX, &[&words(&[1]), &texts, &id.to_le_bytes(), &words(&[bits])])
    }

    pub fn value(&mut self, time: u64, id: u32, bits: u64) -> &mut Self {
        self.frame(9, time, u32::MAX, &[&words(&[1, 0, id.into(), 0, 0, 7, 7, bits, 7, 7, 7, 7, 7])])
    }

    pub fn mark(&mut self, time: u64, pid: u32, duration: u64, name: &str) -> &mut Self {
        self.frame(10, time, pid, &[&words(&[duration]), &fixed("Group", 24), &fixed(name, 40), b"message\0"])
    }

    /// In small chunks, of which the last is empty.
    pub fn file(&mut self, path: &str, content: &[u8]) -> &mut Self {
        content.chunks(100).chain([&[][..]]).fold(self, |capture, chunk| {
            let head = [u16::from(chunk.is_empty()), chunk.len() as u16].map(u16::to_le_bytes).concat();
            capture.frame(13, 0, u32::MAX, &[&head, &fixed(path, 256), chunk])
        })
    }
}
