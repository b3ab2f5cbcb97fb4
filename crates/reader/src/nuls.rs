//! Runs of NUL bytes: padding, and the holes of sparse files.

const BLOCK: [u8; 512] = [0; 512];

/// The number of NUL bytes that `bytes` starts with.
pub(crate) fn leading_nuls(bytes: &[u8]) -> usize {
    let in_blocks = BLOCK.len() * bytes.as_chunks().0.iter().take_while(|&block| *block == BLOCK).count();
    in_blocks + bytes[in_blocks..].iter().take_while(|&&byte| byte == 0).count()
}
