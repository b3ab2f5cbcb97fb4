//! How to get from a frame to its caller, in a form that is ready to apply.

use std::sync::Arc;

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Value};

use crate::registers::X86_64_SP;

/// An expression can loop.
const MAX_EXPRESSION_STEPS: u32 = 1000;

#[derive(Clone, Debug)]
pub enum UnwindRule {
    Simple(SimpleRule),
    General(Arc<GeneralRule>),
    /// The frame has no caller.
    Outermost,
}

impl UnwindRule {
    /// Like [`SimpleRule::x86_64`], for a frame that returns to an interrupted instruction and not after a call.
    pub(crate) fn x86_64_interrupt(size: i32) -> Self {
        Self::General(Arc::new(GeneralRule {
            cfa: RegisterRule::Register(X86_64_SP, size.into()),
            return_address: RegisterRule::Offset(-8),
            registers: Vec::new(),
            is_signal_frame: true,
        }))
    }
}

/// The rule of nearly every frame: the frame address (CFA) is a register plus an offset, and the
/// return address and saved registers lie at offsets from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimpleRule {
    pub cfa_offset: i32,
    pub cfa_register: u8,
    saved_len: u8,
    pub return_offset: i16,
    saved: [(u8, i16); 11],
}

impl SimpleRule {
    fn new(cfa_register: u8, cfa_offset: i32, return_offset: i16) -> Self {
        Self { cfa_register, cfa_offset, return_offset, ..Self::default() }
    }

    /// An x86-64 frame of `size` bytes above the stack pointer, which ends with the return address.
    pub fn x86_64(size: i32) -> Self {
        Self::new(X86_64_SP as u8, size, -8)
    }

    /// Adds a saved register, if there is room.
    pub fn saving(mut self, register: u16, offset: i16) -> Option<Self> {
        *self.saved.get_mut(usize::from(self.saved_len))? = (register.try_into().ok()?, offset);
        self.saved_len += 1;
        Some(self)
    }

    #[inline]
    pub fn saved(&self) -> &[(u8, i16)] {
        &self.saved[..self.saved_len.into()]
    }
}

/// Where a value of the caller is found.
#[derive(Clone, Debug)]
pub enum RegisterRule {
    Undefined,
    /// In memory, at this offset from the CFA.
    Offset(i64),
    /// The value is the CFA plus this offset.
    ValOffset(i64),
    /// The value is this register plus an offset.
    Register(u16, i64),
    /// In memory, at an address to be computed.
    Expression(Expression),
    ValExpression(Expression),
}

#[derive(Clone, Debug)]
pub struct GeneralRule {
    pub cfa: RegisterRule,
    pub return_address: RegisterRule,
    /// Registers that are not listed keep their values.
    pub registers: Vec<(u16, RegisterRule)>,
    /// The caller was interrupted, so its address is exact, not a return address.
    pub is_signal_frame: bool,
}

impl GeneralRule {
    /// The compact form, where there is one.
    pub(crate) fn simplified(self) -> UnwindRule {
        match self.return_address {
            RegisterRule::Undefined => UnwindRule::Outermost,
            _ => self.as_simple().map_or_else(|| UnwindRule::General(Arc::new(self)), UnwindRule::Simple),
        }
    }

    fn as_simple(&self) -> Option<SimpleRule> {
        let (&RegisterRule::Register(base, offset), &RegisterRule::Offset(return_offset)) =
            (&self.cfa, &self.return_address)
        else {
            return None;
        };
        if self.is_signal_frame {
            return None;
        }
        let mut simple =
            SimpleRule::new(base.try_into().ok()?, offset.try_into().ok()?, return_offset.try_into().ok()?);
        for (register, rule) in &self.registers {
            let RegisterRule::Offset(offset) = *rule else { return None };
            simple = simple.saving(*register, offset.try_into().ok()?)?;
        }
        Some(simple)
    }
}

/// A DWARF expression of a little-endian, 64-bit machine.
#[derive(Clone, Debug)]
pub struct Expression(pub(crate) Box<[u8]>);

impl Expression {
    /// Evaluates the expression, with `cfa` on the stack if given. `None` if a register or memory is unknown.
    pub fn evaluate(
        &self,
        cfa: Option<u64>,
        register: impl Fn(u16) -> Option<u64>,
        mut memory: impl FnMut(u64) -> Option<u64>,
    ) -> Option<u64> {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Expression(EndianSlice::new(&self.0, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            let resumed = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register: number, .. } => {
                    evaluation.resume_with_register(Value::Generic(register(number.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => evaluation
                    .resume_with_memory(Value::Generic(memory(address)? & u64::MAX >> (64 - 8 * size))),
                _ => return None,
            };
            state = resumed.ok()?;
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            Location::Value { value } => value.to_u64(u64::MAX).ok(),
            _ => None,
        }
    }
}
