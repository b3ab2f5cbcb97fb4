//! Usage: atlas panic|anyhow

use std::io::Write;

use anyhow::Context;

fn note(path: &str) {
    let file = std::env::var("NOTES").unwrap();
    let mut notes = std::fs::File::options().create(true).append(true).open(file).unwrap();
    writeln!(notes, "error\t\t\tserve_tiles;{path}\t0\t0").unwrap();
}

struct Canvas(Vec<u8>);

impl Canvas {
    fn decode_tile(&self, zoom: usize) -> u8 {
        self.0[zoom]
    }
}

fn draw_tile(zoom: usize) -> u8 {
    Canvas(vec![0; 19]).decode_tile(zoom)
}

fn write_tile(room: u32) {
    assert_eq!(room, 256, "the cache is full");
}

fn store_tile() {
    write_tile(0);
}

fn read_tile() -> anyhow::Result<u32> {
    Ok("night".parse()?)
}

fn load_tile() -> anyhow::Result<u32> {
    read_tile().context("no style: night")
}

fn serve_tiles(mode: &str) -> anyhow::Result<()> {
    for request in [0, 1, 0] {
        eprintln!("INFO asked for layer {request}, nothing panicked so far");
        if mode == "anyhow" {
            note("load_tile;read_tile");
            eprintln!("ERROR layer {request} was not sent: {:?}", load_tile().unwrap_err());
        } else if request == 0 {
            note("draw_tile;decode_tile");
            std::panic::catch_unwind(|| draw_tile(23)).unwrap_err();
        } else {
            note("store_tile;write_tile");
            std::panic::catch_unwind(store_tile).unwrap_err();
        }
    }
    note("load_tile;read_tile");
    load_tile().map(drop)
}

fn main() -> anyhow::Result<()> {
    serve_tiles(&std::env::args().nth(1).unwrap())
}
