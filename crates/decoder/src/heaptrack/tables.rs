//! A recording's strings, instructions and stacks.

use std::sync::Arc;

use stackmill_model::{Frame, Location, ModuleName, Origin, Text};

const BLOCK_LEN: usize = 1 << 14;
/// The frames that `heaptrack_print` leaves out, since they only pass the call on to `malloc`.
const OPERATORS_NEW: [&[u8]; 4] = [
    b"operator new(unsigned long)",
    b"operator new[](unsigned long)",
    b"operator new(unsigned int)",
    b"operator new[](unsigned int)",
];

/// A list that only grows. A copy shares all but its last block, so each batch can have its own.
#[derive(Clone)]
pub(super) struct SharedList<T> {
    blocks: Vec<Arc<Vec<T>>>,
    len: usize,
}

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), len: 0 }
    }
}

impl<T: Clone> SharedList<T> {
    fn push(&mut self, value: T) {
        if self.len.is_multiple_of(BLOCK_LEN) {
            self.blocks.push(Arc::default());
        }
        Arc::make_mut(&mut self.blocks[self.len / BLOCK_LEN]).push(value);
        self.len += 1;
    }

    /// Entries are numbered from 1, and 0 stands for none.
    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        let index = (number as usize).checked_sub(1)?;
        self.blocks.get(index / BLOCK_LEN)?.get(index % BLOCK_LEN)
    }

    /// A number that is 0 or that of an entry.
    pub fn checked(&self, number: u64) -> Option<u32> {
        (number <= self.len as u64).then_some(number as u32)
    }
}

/// A stack, as its innermost frame and the stack of its caller.
#[derive(Clone, Copy)]
pub(super) struct StackNode {
    pub instruction: u32,
    pub caller: u32,
    pub depth: u32,
}

#[derive(Clone, Default)]
pub(super) struct Stacks {
    /// `None` for an instruction that is left out.
    pub instructions: SharedList<Option<Arc<Location>>>,
    pub nodes: SharedList<StackNode>,
}

#[derive(Default)]
pub(super) struct Tables {
    strings: SharedList<Text>,
    pub stacks: Stacks,
    /// About how much memory all of it takes.
    pub bytes: usize,
}

impl Tables {
    pub fn add_string(&mut self, text: &[u8]) {
        self.bytes += 2 * size_of::<Text>() + text.len();
        self.strings.push(text.into());
    }

    /// The numbers are an address, a module, and then a function, a file and a line for each frame, innermost first.
    /// The list can stop after the module or the function.
    pub fn add_instruction(&mut self, numbers: &[u64]) -> Option<()> {
        let [address, module, ref frames @ ..] = *numbers else { return None };
        let string = |number| Some(self.strings.get(self.strings.checked(number)?).cloned());
        let module = string(module)?;
        let mut location = Location {
            origin: Origin::of(module.as_deref().unwrap_or_default(), None),
            address: module.is_none().then_some(address),
            module: module.map(|path| Arc::new(ModuleName { path, build_id: None })),
            ..Location::default()
        };
        for frame in frames.chunks(3) {
            let [function, file, line] = [0, 1, 2].map(|index| frame.get(index).copied().unwrap_or(0));
            let (file, line) = (string(file)?, line.try_into().unwrap_or(0));
            if let Some(function) = string(function)? {
                location.frames.push(Frame { file, line, inlined: true, ..Frame::named(function) });
            }
        }
        match location.frames.last_mut() {
            Some(outermost) => outermost.inlined = false,
            None => location = Location { address: Some(address), ..location }.into_unnamed(false),
        }
        self.bytes += 2 * size_of::<Location>() + location.frames.capacity() * size_of::<Frame>();
        let is_left_out = OPERATORS_NEW.contains(&&*location.frames[0].function);
        self.stacks.instructions.push((!is_left_out).then(|| Arc::new(location)));
        Some(())
    }

    pub fn add_stack(&mut self, instruction: u64, caller: u64) -> Option<()> {
        let Stacks { instructions, nodes } = &mut self.stacks;
        let (instruction, caller) = (instructions.checked(instruction)?, nodes.checked(caller)?);
        let depth = nodes.get(caller).map_or(0, |caller| caller.depth) + 1;
        self.bytes += size_of::<StackNode>();
        nodes.push(StackNode { instruction, caller, depth });
        Some(())
    }
}
