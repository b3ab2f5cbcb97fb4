//! The headers of pages, which are in Thrift's compact encoding.
//!
//! The library reserves whatever a header asks for, and shows no page of a file that has lost its footer.

/// No writer's pages come near this.
const MAX_PAGE_BYTES: u64 = 128 << 20;
const MAX_NESTING: usize = 8;
const DATA_PAGE: u64 = 0;
const DICTIONARY_PAGE: u64 = 2;
/// Plain values, and the two names of a dictionary's indexes.
const USUAL_ENCODINGS: [u64; 3] = [0, 2, 8];

#[derive(Clone, Copy, Debug, Default)]
pub struct Page {
    /// With its header.
    pub len: u64,
    pub is_dictionary: bool,
    /// Whether it is in a form that writers use only on request.
    pub is_unusual: bool,
    pub values: u64,
    pub uncompressed_len: u64,
}

impl Page {
    /// The page that starts `bytes`, which need hold only its header. `None` if that is cut off or makes no sense.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let (mut rest, mut page) = (bytes, Self::default());
        read_struct(&mut rest, 0, &mut |outer, field, value| match (outer, field) {
            (0, 1) => {
                page.is_dictionary = value == DICTIONARY_PAGE;
                page.is_unusual |= !page.is_dictionary && value != DATA_PAGE;
            }
            (0, 2) => page.uncompressed_len = value,
            (0, 3) => page.len = value,
            // The header of each kind of page starts with its number of values.
            (1, 1) => page.values = value,
            (1, 2) => page.is_unusual |= !USUAL_ENCODINGS.contains(&value),
            _ => {}
        })?;
        let is_sound = page.len.max(page.uncompressed_len) <= MAX_PAGE_BYTES
            && (!page.is_dictionary || page.values <= page.uncompressed_len);
        page.len = page.len.checked_add((bytes.len() - rest.len()) as u64)?;
        is_sound.then_some(page)
    }
}

pub fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Gives `number` the depth, the id and the value of each integer. A negative value becomes a huge one.
fn read_struct(rest: &mut &[u8], depth: usize, number: &mut impl FnMut(usize, u64, u64)) -> Option<()> {
    let mut field = 0u64;
    loop {
        let byte = *rest.split_off_first()?;
        if byte == 0 {
            return Some(());
        }
        field = if byte >> 4 == 0 { varint(rest)? >> 1 } else { field.checked_add(u64::from(byte >> 4))? };
        match byte & 0xf {
            // A boolean's value is its type.
            1 | 2 => {}
            4..=6 => {
                let zigzag = varint(rest)?;
                number(depth, field, zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
            }
            8 => {
                let len = varint(rest)?.try_into().ok()?;
                *rest = rest.get(len..)?;
            }
            12 if depth < MAX_NESTING => read_struct(rest, depth + 1, number)?,
            _ => return None,
        }
    }
}
