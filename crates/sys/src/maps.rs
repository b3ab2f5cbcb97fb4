//! The mappings of a running process, as `/proc/PID/maps` lists them.

use std::fs;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapsLine {
    pub addresses: Range<u64>,
    pub permissions: [u8; 4],
    pub offset: u64,
    pub path: Vec<u8>,
}

/// Any of a process's threads has its mappings. There are none if it has gone, or may not be read.
pub fn maps_of(tid: i32) -> Vec<MapsLine> {
    let text = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    text.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
}

fn parse_line(line: &[u8]) -> Option<MapsLine> {
    let [range, permissions, offset, _device, _inode, ref path @ ..] =
        Vec::from_iter(line.splitn(6, |&byte| byte == b' '))[..]
    else {
        return None;
    };
    let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = str::from_utf8(range).ok()?.split_once('-')?;
    Some(MapsLine {
        addresses: hexadecimal(start)?..hexadecimal(end)?,
        permissions: permissions.try_into().ok()?,
        offset: hexadecimal(str::from_utf8(offset).ok()?)?,
        path: path.concat().trim_ascii_start().to_vec(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_maps_keeps_the_spaces_in_its_path() {
        let line = parse_line(b"55d0c0a1e000-55d0c0a23000 r-xp 00002000 fe:00 1311    /srv/my app (deleted)")
            .unwrap();
        assert_eq!((line.addresses, line.offset), (0x55d0_c0a1_e000..0x55d0_c0a2_3000, 0x2000));
        assert_eq!(line.path, b"/srv/my app (deleted)");
        assert_eq!(parse_line(b"7f00-8f00 rwxp 00000000 00:00 0 ").unwrap().path, b"");
    }
}
