//! Stops an expression that would run for ever or overflow the stack.
//!
//! jaq can't be interrupted, but it asks its context for the program at every step. The guard is
//! that context, and unwinds out of the evaluation, past any `try` in the expression.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jaq_core::data::HasLut;
use jaq_core::{DataT, Lut};
use jaq_json::Val;
use tokio_util::sync::CancellationToken;

/// For every thread that evaluates expressions.
pub const STACK_SIZE: usize = 16 << 20;
/// The rest is for dropping what the recursion built.
const STACK_BUDGET: usize = STACK_SIZE / 8;
const BASE_STEPS: u64 = 2_000_000;
const STEPS_PER_BYTE: u64 = 50;

/// Ends a whole query, since the next message would fare no better.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Halt {
    #[error("cancelled")]
    Cancelled,
    #[error("the jq expression was stopped, because it loops or recurses without end")]
    Runaway,
}

pub struct Guarded;

impl DataT for Guarded {
    type V<'a> = Val;
    type Data<'a> = &'a Guard<'a>;
}

pub struct Guard<'a> {
    program: &'a Lut<Guarded>,
    cancel: &'a CancellationToken,
    steps_left: Cell<u64>,
    stack_base: usize,
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl<'a> Guard<'a> {
    pub fn new(
        program: &'a Lut<Guarded>,
        cancel: &'a CancellationToken,
        input_bytes: usize,
    ) -> Self {
        let steps_left = Cell::new(BASE_STEPS + STEPS_PER_BYTE * input_bytes as u64);
        Self { program, cancel, steps_left, stack_base: stack_position() }
    }

    pub fn catch<T>(&self, evaluate: impl FnOnce() -> T) -> Result<T, Halt> {
        catch_unwind(AssertUnwindSafe(evaluate)).map_err(|payload| match payload.downcast() {
            Ok(halt) => *halt,
            Err(panic) => resume_unwind(panic),
        })
    }

    pub fn step(&self) {
        let left = self.steps_left.get().saturating_sub(1);
        self.steps_left.set(left);
        if left == 0 || stack_position().abs_diff(self.stack_base) > STACK_BUDGET {
            resume_unwind(Box::new(Halt::Runaway));
        }
        if left.is_multiple_of(4096) && self.cancel.is_cancelled() {
            resume_unwind(Box::new(Halt::Cancelled));
        }
    }
}

impl<'a> HasLut<'a, Guarded> for &'a Guard<'a> {
    fn lut(&self) -> &'a Lut<Guarded> {
        self.step();
        self.program
    }
}
