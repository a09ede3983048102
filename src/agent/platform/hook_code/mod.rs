//! The code that a swapped slot points to. It keeps every argument, and can pass them all on.

mod call;

pub use call::Call;

use super::PAGE;
use crate::wire::MAX_HOOKS;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicUsize};

const THUNK_BYTES: usize = 16;
/// The first hooks also have a whole entry each, beside the busiest handlers. Every jump to cold code costs tens of
/// nanoseconds, and most of all one to another page.
pub const QUICK_HOOKS: usize = 6;
const QUICK_ENTRY_BYTES: usize = 128;
const INTEGER_REGISTERS: usize = 6;
/// The stack words that a function with unknown arguments is given. The widest known one takes ten.
const UNKNOWN_WORDS: u8 = 32;
/// In `Target::words`.
const ABSENT: u8 = 0x80;

/// Where one hook leads. Half a cache line holds all that a call needs to know about its function.
#[repr(C, align(32))]
struct Target {
    real: AtomicUsize,
    handler: AtomicUsize,
    /// No floating-point register is saved for it.
    integers_only: AtomicBool,
    stack_words: AtomicU8,
    is_per_thread: AtomicBool,
    /// Where in the frame the arguments at `Handler::positions` are.
    words: [AtomicU8; 2],
    offset: AtomicU16,
}

// SAFETY: a target is all atomic integers, for which zero is valid.
static TARGETS: [Target; MAX_HOOKS] = unsafe { std::mem::zeroed() };
/// While this is off, a hook jumps straight to the driver.
static ARE_ON: AtomicBool = AtomicBool::new(false);

/// A call's arguments, as the entry code saved them.
#[repr(C)]
struct Frame {
    integers: [u64; INTEGER_REGISTERS],
    floats: [u64; 8],
    saved_rbp: u64,
    return_address: u64,
    /// The caller's stack arguments start here.
    stack: [u64; 0],
}

std::arch::global_asm!(
    ".pushsection .text.ctxtop_hooks,\"ax\",@progbits",
    ".balign 16",
    ".globl ctxtop_thunks",
    ".hidden ctxtop_thunks",
    "ctxtop_thunks:",
    ".cfi_startproc",
    ".set ctxtop_index, 0",
    ".rept {count}",
    "endbr64",
    "lea r11, [rip + {hooks} + {size} * ctxtop_index]",
    "jmp .Lctxtop_enter",
    ".balign 16",
    ".set ctxtop_index, ctxtop_index + 1",
    ".endr",
    ".macro ctxtop_save",
    "cmp byte ptr [rip + {are_on}], 0",
    "je .Lctxtop_off",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "sub rsp, {saved}",
    "mov [rsp], rdi",
    "mov [rsp + 8], rsi",
    "mov [rsp + 16], rdx",
    "mov [rsp + 24], rcx",
    "mov [rsp + 32], r8",
    "mov [rsp + 40], r9",
    "mov rdi, rsp",
    "mov rsi, r11",
    ".endm",
    // Each way has its own ending, because a jump that has gone cold costs more than these bytes.
    ".macro ctxtop_handle",
    "call qword ptr [r11 + {handler}]",
    "leave",
    ".cfi_def_cfa rsp, 8",
    ".cfi_restore rbp",
    "ret",
    ".endm",
    ".balign 64",
    ".Lctxtop_enter:",
    "ctxtop_save",
    "cmp byte ptr [r11 + {integers_only}], 0",
    "je .Lctxtop_floats",
    ".cfi_remember_state",
    "ctxtop_handle",
    ".cfi_restore_state",
    ".Lctxtop_floats:",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "movq qword ptr [rsp + {floats} + 8 * \\n], xmm\\n",
    ".endr",
    "ctxtop_handle",
    ".Lctxtop_off:",
    "jmp qword ptr [r11 + {real}]",
    ".balign {page}",
    ".globl ctxtop_quick_entries",
    ".hidden ctxtop_quick_entries",
    "ctxtop_quick_entries:",
    ".set ctxtop_index, 0",
    ".rept {quick_count}",
    "endbr64",
    "lea r11, [rip + {hooks} + {size} * ctxtop_index]",
    "ctxtop_save",
    "ctxtop_handle",
    ".balign {quick_size}",
    ".set ctxtop_index, ctxtop_index + 1",
    ".endr",
    ".cfi_endproc",
    ".balign 16",
    ".globl ctxtop_forward",
    ".hidden ctxtop_forward",
    "ctxtop_forward:",
    ".cfi_startproc",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "mov r10, rdi",
    "mov r11, rsi",
    // An odd number of stack words needs one more, to keep the stack aligned.
    "test dl, 1",
    "jz 2f",
    "push rax",
    "2:",
    "test rdx, rdx",
    "jz 4f",
    "3:",
    "push qword ptr [r10 + {stack} - 8 + 8 * rdx]",
    "dec rdx",
    "jnz 3b",
    "4:",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "movq xmm\\n, qword ptr [r10 + {floats} + 8 * \\n]",
    ".endr",
    "mov rdi, [r10]",
    "mov rsi, [r10 + 8]",
    "mov rdx, [r10 + 16]",
    "mov rcx, [r10 + 24]",
    "mov r8, [r10 + 32]",
    "mov r9, [r10 + 40]",
    "call r11",
    "leave",
    ".cfi_def_cfa rsp, 8",
    "ret",
    ".cfi_endproc",
    ".popsection",
    count = const MAX_HOOKS,
    quick_count = const QUICK_HOOKS,
    quick_size = const QUICK_ENTRY_BYTES,
    page = const PAGE,
    are_on = sym ARE_ON,
    hooks = sym TARGETS,
    size = const size_of::<Target>(),
    real = const offset_of!(Target, real),
    handler = const offset_of!(Target, handler),
    integers_only = const offset_of!(Target, integers_only),
    floats = const offset_of!(Frame, floats),
    saved = const offset_of!(Frame, saved_rbp),
    stack = const offset_of!(Frame, stack),
);

unsafe extern "C" {
    fn ctxtop_thunks();
    fn ctxtop_quick_entries();
    fn ctxtop_forward(frame: *const Frame, real: usize, stack_words: usize) -> u32;
}

type Short = extern "C" fn(u64, u64, u64) -> u32;

/// A function that a slot leads to instead of its hook, with the ways on from there.
pub struct Front {
    entry: Short,
    real: AtomicUsize,
    hook: AtomicUsize,
    index: AtomicU16,
}

impl Front {
    pub const fn new(entry: Short) -> Front {
        Front { entry, real: AtomicUsize::new(0), hook: AtomicUsize::new(0), index: AtomicU16::new(0) }
    }

    /// Its hook's.
    #[inline(always)]
    pub fn index(&self) -> u16 {
        self.index.load(Relaxed)
    }

    #[inline(always)]
    pub fn real(&self) -> Short {
        // SAFETY: only the entry asks, and it is called only once `arm` has stored a short function here.
        unsafe { std::mem::transmute(self.real.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn hook(&self) -> extern "C" fn(u64, u64, u64, u64) -> u32 {
        // SAFETY: the same, and a hook saves every argument register.
        unsafe { std::mem::transmute(self.hook.load(Relaxed)) }
    }
}

/// What a hook runs.
#[derive(Clone, Copy)]
pub struct Handler {
    pub function: extern "C" fn(Call) -> u32,
    /// Two arguments and an offset that the handler needs on every call, kept where reading them is cheap.
    pub positions: [u8; 2],
    pub offset: u16,
    /// A null stream means the thread's own default stream.
    pub is_per_thread: bool,
    pub front: Option<&'static Front>,
}

impl Handler {
    /// A position that no argument has. It reads as 0.
    pub const NOWHERE: u8 = u8::MAX;

    pub fn new(function: extern "C" fn(Call) -> u32) -> Handler {
        Handler { function, positions: [Handler::NOWHERE; 2], offset: 0, is_per_thread: false, front: None }
    }
}

/// Sets a hook up, and returns the address to call instead of `real`.
///
/// # Safety
/// `real` is a function that returns a status, and takes `integer_args` integers if that is given.
pub unsafe fn arm(index: u16, real: usize, integer_args: Option<usize>, handler: Handler) -> Option<usize> {
    let target = TARGETS.get(usize::from(index))?;
    let stack_words = match integer_args {
        Some(count) => count.saturating_sub(INTEGER_REGISTERS) as u8,
        None => UNKNOWN_WORDS,
    };
    target.real.store(real, Relaxed);
    target.handler.store(handler.function as usize, Relaxed);
    target.integers_only.store(integer_args.is_some(), Relaxed);
    target.stack_words.store(stack_words, Relaxed);
    target.offset.store(handler.offset, Relaxed);
    target.is_per_thread.store(handler.is_per_thread, Relaxed);
    for (cell, position) in target.words.iter().zip(handler.positions) {
        let word = match usize::from(position).checked_sub(INTEGER_REGISTERS) {
            None => position,
            Some(word) if integer_args.is_some() && word < stack_words.into() => {
                (offset_of!(Frame, stack) / size_of::<u64>() + word) as u8
            }
            Some(_) => ABSENT,
        };
        cell.store(word, Relaxed);
    }
    let thunk = if usize::from(index) < QUICK_HOOKS && integer_args.is_some() {
        ctxtop_quick_entries as *const () as usize + usize::from(index) * QUICK_ENTRY_BYTES
    } else {
        ctxtop_thunks as *const () as usize + usize::from(index) * THUNK_BYTES
    };
    let Some(front) = handler.front else { return Some(thunk) };
    front.real.store(real, Relaxed);
    front.hook.store(thunk, Relaxed);
    front.index.store(index, Relaxed);
    Some(front.entry as usize)
}

/// The function behind a hook, which no hook sees being called.
pub fn real(index: u16) -> usize {
    TARGETS[usize::from(index)].real.load(Relaxed)
}

/// Whether an address lies in a hook.
pub fn contains(address: usize) -> bool {
    (ctxtop_thunks as *const () as usize..ctxtop_forward as *const () as usize).contains(&address)
}

#[inline(always)]
pub fn are_on() -> bool {
    ARE_ON.load(Relaxed)
}

/// Switches every hook on or off.
pub fn switch(on: bool) {
    ARE_ON.store(on, Release);
}
