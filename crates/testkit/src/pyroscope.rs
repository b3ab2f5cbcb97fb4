//! Reads what was pushed to a stand-in for Pyroscope. The fields' numbers are those of its `push.proto`.

use std::collections::BTreeMap;

use crate::http::Request;
use crate::packing::gunzip;

#[derive(Debug)]
pub struct Push {
    pub labels: BTreeMap<String, String>,
    pub pprof: Vec<u8>,
    pub id: String,
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let len = bytes.iter().position(|&byte| byte < 0x80).unwrap() + 1;
    let digits = bytes.split_off(..len).unwrap();
    digits.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f))
}

/// The fields of one number that have a length, in a protobuf message.
pub fn fields(mut message: &[u8], number: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let (key, value) = (varint(&mut message), varint(&mut message));
        if key & 7 == 2 {
            let field = message.split_off(..value as usize).unwrap();
            if key >> 3 == number {
                found.push(field);
            }
        }
    }
    found
}

impl Push {
    pub fn of(request: &Request) -> Self {
        let body = gunzip(&request.body);
        let text = |message, number| String::from_utf8(fields(message, number).concat()).unwrap();
        let [series] = fields(&body, 1)[..] else { panic!("not one series") };
        let [sample] = fields(series, 2)[..] else { panic!("not one profile") };
        Self {
            labels: fields(series, 1).into_iter().map(|pair| (text(pair, 1), text(pair, 2))).collect(),
            pprof: fields(sample, 1).concat(),
            id: text(sample, 2),
        }
    }
}
