//! The code that a swapped slot points to. It keeps every argument, and can pass them all on.

use crate::dispatch::{self, Handler};
use crate::wire::{ARGS, Class, MAX_HOOKS};
use std::mem::offset_of;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// One cache line holds all that a call needs to know about its function.
#[repr(C, align(64))]
struct Hook {
    real: AtomicUsize,
    handler: AtomicUsize,
    /// It takes three integers at most, so no other argument is saved.
    short: AtomicBool,
    about: OnceLock<(&'static str, Class)>,
}

static HOOKS: [Hook; MAX_HOOKS] = [const {
    Hook {
        real: AtomicUsize::new(0),
        handler: AtomicUsize::new(0),
        short: AtomicBool::new(false),
        about: OnceLock::new(),
    }
}; MAX_HOOKS];
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// While it is shut, a hook jumps straight to the driver.
static GATE: AtomicBool = AtomicBool::new(false);

const THUNK_BYTES: usize = 16;

/// A call's arguments, as the entry code saved them.
#[repr(C)]
struct Frame {
    integers: [u64; 6],
    floats: [u64; 8],
    saved_rbp: u64,
    return_address: u64,
    /// The most that any driver function takes is nine words.
    stack: [u64; 10],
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
    ".Lctxtop_enter:",
    "cmp byte ptr [rip + {gate}], 0",
    "je .Lctxtop_shut",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "sub rsp, 112",
    "mov [rsp], rdi",
    "mov [rsp + 8], rsi",
    "mov [rsp + 16], rdx",
    "mov rdi, rsp",
    "mov rsi, r11",
    "cmp byte ptr [r11 + {short}], 0",
    "je .Lctxtop_long",
    // Each way has its own ending, because a jump that has gone cold costs more than these bytes.
    ".macro ctxtop_handle",
    "call qword ptr [r11 + {handler}]",
    "leave",
    ".cfi_def_cfa rsp, 8",
    ".cfi_restore rbp",
    "ret",
    ".endm",
    ".cfi_remember_state",
    "ctxtop_handle",
    ".cfi_restore_state",
    ".Lctxtop_long:",
    "mov [rsp + 24], rcx",
    "mov [rsp + 32], r8",
    "mov [rsp + 40], r9",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "movq qword ptr [rsp + 48 + 8 * \\n], xmm\\n",
    ".endr",
    "ctxtop_handle",
    ".Lctxtop_shut:",
    "jmp qword ptr [r11 + {real}]",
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
    ".irp n, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0",
    "push qword ptr [r10 + 128 + 8 * \\n]",
    ".endr",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "movq xmm\\n, qword ptr [r10 + 48 + 8 * \\n]",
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
    gate = sym GATE,
    hooks = sym HOOKS,
    size = const size_of::<Hook>(),
    real = const offset_of!(Hook, real),
    handler = const offset_of!(Hook, handler),
    short = const offset_of!(Hook, short),
);

unsafe extern "C" {
    fn ctxtop_thunks();
    fn ctxtop_forward(frame: *const Frame, real: usize) -> u32;
}

/// A hooked call in progress. Only the entry code makes one, and it must not outlive that call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    /// Not a reference: the stack arguments are the caller's, and there may be fewer than ten.
    frame: *const Frame,
    hook: &'static Hook,
}

impl Call {
    #[inline(always)]
    pub fn forward(self) -> u32 {
        // SAFETY: the real function gets exactly the arguments that the program gave it.
        unsafe { ctxtop_forward(self.frame, self.hook.real.load(Ordering::Relaxed)) }
    }

    /// `forward` for a function that is known to take at most three integers, which is quicker.
    #[inline(always)]
    pub fn forward_short(self) -> u32 {
        let real = self.hook.real.load(Ordering::Relaxed);
        // SAFETY: a hook is called only once its real function is stored.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64, u64, u64) -> u32>(real)(
                self.arg(0),
                self.arg(1),
                self.arg(2),
            )
        }
    }

    #[inline(always)]
    pub fn arg(self, at: usize) -> u64 {
        // SAFETY: the frame is live, and above it lies the stack of at least one caller.
        unsafe { if at < 6 { (*self.frame).integers[at] } else { (*self.frame).stack[(at - 6).min(9)] } }
    }

    pub fn args(self) -> [u64; ARGS] {
        std::array::from_fn(|at| self.arg(at))
    }

    /// Where on the stack the return address is. With the stack above, it tells call paths apart.
    #[inline(always)]
    pub fn depth(self) -> usize {
        self.frame as usize + offset_of!(Frame, return_address)
    }

    #[inline(always)]
    pub fn index(self) -> u16 {
        ((std::ptr::from_ref(self.hook).addr() - HOOKS.as_ptr().addr()) / size_of::<Hook>()) as u16
    }

    pub fn name(self) -> &'static str {
        self.hook.about.get().map_or("", |(name, _)| name)
    }

    pub fn class(self) -> Class {
        self.hook.about.get().map_or(Class::Plain, |(_, class)| *class)
    }
}

/// Takes a hook for a function, and returns the address to call instead of it.
pub fn add(name: &'static str, real: usize) -> Option<usize> {
    let index = COUNT.fetch_add(1, Ordering::Relaxed);
    let (hook, class) = (HOOKS.get(index)?, Class::of(name));
    let Handler { function, short } = dispatch::handler(name, class);
    hook.real.store(real, Ordering::Relaxed);
    hook.handler.store(function as usize, Ordering::Relaxed);
    hook.short.store(short, Ordering::Relaxed);
    hook.about.set((name, class)).ok()?;
    Some(ctxtop_thunks as *const () as usize + index * THUNK_BYTES)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    HOOKS.iter().map_while(|hook| Some(hook.about.get()?.0))
}

pub fn index_of(name: &str) -> Option<u16> {
    names().position(|other| other == name).map(|index| index as u16)
}

/// The driver's own function, which no hook sees being called. 0 if there is none.
pub fn real(name: &str) -> usize {
    index_of(name).and_then(|index| HOOKS.get(usize::from(index))).map_or(0, |hook| hook.real.load(Ordering::Relaxed))
}

pub fn open_gate(open: bool) {
    GATE.store(open, Ordering::Release);
}
