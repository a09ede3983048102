//! Starts a thread in another process, which loads the agent.
//!
//! One of its threads is borrowed, only to call `pthread_create`. The borrowed thread saves and
//! restores itself, and a single `PTRACE_SETREGS` sets it off. So whenever ctxtop is killed, the
//! thread has either not been changed, or finds its own way back.
#![allow(unsafe_code)]

use super::safe_point::{self, RESTART_BLOCK, RESTART_UNLESS_HANDLED};
use super::target::Target;
use crate::capture::procfs::{self, Mapping};
use crate::event::Pid;
use crate::event::wire::{AGENT_PREFIX, Hints};
use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::sys::ptrace;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(3);
const RED_ZONE: u64 = 128;
const IMPORTS: [&str; 6] = ["__errno_location", "pthread_create", "pthread_self", "pthread_detach", "dlopen", "dlsym"];

// Never run here: it is copied into the target, and followed there by the addresses of `IMPORTS`,
// the agent's entry if it is loaded already, the hints, the entry's name in 16 bytes, and the path.
std::arch::global_asm!(
    ".pushsection .rodata.ctxtop_stub,\"a\",@progbits",
    ".balign 16",
    ".globl ctxtop_stub",
    ".hidden ctxtop_stub",
    "ctxtop_stub:",
    ".quad .Lctxtop_data - .Lctxtop_borrowed, 0",
    ".Lctxtop_borrowed:",
    "pushfq",
    ".irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12",
    "push \\r",
    ".endr",
    "cld",
    "mov rbp, rsp",
    "sub rsp, 4224",
    "and rsp, -64",
    // The first 64 bytes are scratch. The vector state follows, and its header must start as zeros.
    "lea rdi, [rsp + 576]",
    "xor eax, eax",
    "mov ecx, 8",
    "rep stosq",
    "mov eax, {vectors}",
    "xor edx, edx",
    "xsave64 [rsp + 64]",
    // Every signal is blocked, which the new thread inherits: it must never take the program's.
    // The exception is the one by which the C library has all threads follow a `setuid`.
    "mov qword ptr [rsp], -1",
    "btr qword ptr [rsp], 32",
    "mov rsi, rsp",
    "lea rdx, [rsp + 8]",
    "call .Lctxtop_set_mask",
    "call qword ptr [rip + .Lctxtop_data]",
    "mov rbx, rax",
    "mov r12d, [rax]",
    "lea rdi, [rsp + 16]",
    "xor esi, esi",
    "lea rdx, [rip + .Lctxtop_thread]",
    "call qword ptr [rip + .Lctxtop_data + 8]",
    "mov [rbx], r12d",
    "lea rsi, [rsp + 8]",
    "xor edx, edx",
    "call .Lctxtop_set_mask",
    "mov eax, {vectors}",
    "xor edx, edx",
    "xrstor64 [rsp + 64]",
    "mov rsp, rbp",
    ".irp r, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax",
    "pop \\r",
    ".endr",
    "popfq",
    "ret {red_zone}",
    ".Lctxtop_set_mask:",
    "mov eax, 14",
    "mov edi, 2",
    "mov r10d, 8",
    "syscall",
    "ret",
    ".Lctxtop_thread:",
    "push rbx",
    "call qword ptr [rip + .Lctxtop_data + 16]",
    "mov rdi, rax",
    "call qword ptr [rip + .Lctxtop_data + 24]",
    "mov rax, [rip + .Lctxtop_data + 48]",
    "test rax, rax",
    "jnz .Lctxtop_enter_agent",
    "lea rdi, [rip + .Lctxtop_data + 80]",
    "mov esi, 2",
    "call qword ptr [rip + .Lctxtop_data + 32]",
    "test rax, rax",
    "jz .Lctxtop_end",
    "mov rdi, rax",
    "lea rsi, [rip + .Lctxtop_data + 64]",
    "call qword ptr [rip + .Lctxtop_data + 40]",
    "test rax, rax",
    "jz .Lctxtop_end",
    ".Lctxtop_enter_agent:",
    "mov rdi, [rip + .Lctxtop_data + 56]",
    "lea rsi, [rip + .Lctxtop_data + 80]",
    "call rax",
    ".Lctxtop_end:",
    "pop rbx",
    "ret",
    ".balign 8",
    ".Lctxtop_data:",
    ".popsection",
    // x87, SSE, AVX, AVX-512 and APX. The C library leaves the tile registers alone.
    vectors = const 0x8_00e7,
    red_zone = const RED_ZONE,
);

unsafe extern "C" {
    static ctxtop_stub: [u64; 2];
}

fn stub() -> &'static [u8] {
    // SAFETY: the assembly above is read-only, and starts with the length of what follows its header.
    unsafe { std::slice::from_raw_parts((&raw const ctxtop_stub).add(1).cast(), ctxtop_stub[0] as usize) }
}

/// Returns how long the borrowed thread was stopped. `entry` is that of an agent that is loaded already.
pub fn inject(pid: Pid, agent: &Path, entry: Option<u64>, hints: Hints) -> Result<Duration> {
    ensure!(
        std::is_x86_feature_detected!("xsave"),
        "this processor cannot save a thread's vector state. Use `ctxtop run`"
    );
    let target = Target::inspect(pid)?;
    let in_agent = |entry: &u64| {
        procfs::mappings(pid)
            .iter()
            .any(|mapping| mapping.executable && mapping.is_named(AGENT_PREFIX) && mapping.range.contains(entry))
    };
    ensure!(entry.as_ref().is_none_or(in_agent), "its agent's memory is damaged. Restart it");
    let mut code = stub().to_vec();
    for word in IMPORTS
        .iter()
        .map(|name| Ok(target.function(name)?.start))
        .chain([anyhow::Ok(entry.unwrap_or(0)), Ok(hints.pack())])
    {
        code.extend(word?.to_ne_bytes());
    }
    code.extend([b"ctxtop_attach\0\0\0", agent.as_os_str().as_encoded_bytes(), b"\0"].concat());
    let place = target.padding.iter().find(|padding| padding.end - padding.start >= code.len() as u64);
    let place = place.context("its code has no unused room for the loader. Start it with `ctxtop run`")?.start;
    target.memory.write_all_at(&code, place).context("its memory cannot be written. Start it with `ctxtop run`")?;

    // A thread that does not stop cannot be let go, except by the end of the thread that traces it.
    std::thread::scope(|scope| scope.spawn(|| borrow_some_thread(&target, place)).join())
        .ok()
        .context("the attach failed")?
}

fn borrow_some_thread(target: &Target, stub: u64) -> Result<Duration> {
    let (began, mut longest) = (Instant::now(), Duration::ZERO);
    while began.elapsed() < PATIENCE {
        let mappings = procfs::mappings(target.pid);
        ensure!(!mappings.is_empty(), "it has ended");
        for tid in procfs::threads(target.pid) {
            let status = procfs::read(target.pid, &format!("task/{tid}/status"));
            if !procfs::field(&status, "State").is_some_and(|state| state.starts_with(['R', 'S']))
                || !safe_point::may_interrupt(target, tid, began.elapsed() > PATIENCE / 3)
            {
                continue;
            }
            let tried = Instant::now();
            let borrowed = try_thread(target, &mappings, tid, stub)?;
            longest = longest.max(tried.elapsed());
            if borrowed {
                return Ok(longest);
            }
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    bail!(
        "none of its threads reached a point where it is safe to borrow within {} s. Nothing was changed: try again, or start it with `ctxtop run`",
        PATIENCE.as_secs()
    )
}

/// Waits for a traced thread to stop. Returns the signal that it was about to take, or 0 if it
/// stopped for us, or None if it has ended.
fn await_stop(tid: nix::unistd::Pid) -> Result<Option<i32>> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let mut status = 0;
        // SAFETY: `status` is valid for the call. nix's wrapper cannot represent real-time signals.
        match unsafe { libc::waitpid(tid.as_raw(), &raw mut status, libc::__WALL | libc::WNOHANG) } {
            0 => std::thread::sleep(Duration::from_micros(20)),
            ..0 => return Ok(None),
            _ if !libc::WIFSTOPPED(status) => return Ok(None),
            _ if status >> 16 != libc::PTRACE_EVENT_STOP => return Ok(Some(libc::WSTOPSIG(status))),
            _ if libc::WSTOPSIG(status) == libc::SIGTRAP => return Ok(Some(0)),
            _ => bail!("it was stopped meanwhile. Continue it first with `kill -CONT`"),
        }
    }
    bail!("one of its threads is stuck in the kernel. Nothing was changed: try again later")
}

fn try_thread(target: &Target, mappings: &[Mapping], tid: u32, stub: u64) -> Result<bool> {
    let thread = nix::unistd::Pid::from_raw(tid as i32);
    match ptrace::seize(thread, ptrace::Options::empty()) {
        Ok(()) => {}
        // A thread that is ending refuses too, but then its process's memory would not have opened.
        Err(Errno::EPERM)
            if tid == target.pid.0 && procfs::Identity::of(target.pid).is_some_and(|process| process.is_alive()) =>
        {
            super::refusal::check_traceable(target.pid)?;
            bail!(super::refusal::denied())
        }
        Err(_) => return Ok(false),
    }
    let _ = ptrace::interrupt(thread);
    let Some(signal) = await_stop(thread)? else { return Ok(false) };
    let borrowed = signal == 0 && divert(target, mappings, tid, stub).unwrap_or(false);
    // SAFETY: it takes no pointers. A signal that was on its way is handed back.
    unsafe { libc::ptrace(libc::PTRACE_DETACH, thread.as_raw(), 0usize, signal as usize) };
    Ok(borrowed)
}

/// Points a stopped thread at the stub, if it is at a safe point.
fn divert(target: &Target, mappings: &[Mapping], tid: u32, stub: u64) -> Result<bool> {
    let thread = nix::unistd::Pid::from_raw(tid as i32);
    let mut registers = ptrace::getregs(thread)?;
    // A few calls, such as `epoll_wait`, fail when a thread is merely stopped. They must not.
    if registers.orig_rax as i64 >= 0
        && registers.rax as i64 == -i64::from(libc::EINTR)
        && registers.orig_rax != libc::SYS_close as u64
    {
        registers.rax = RESTART_UNLESS_HANDLED as u64;
        ptrace::setregs(thread, registers)?;
    }
    if !safe_point::is_safe(target, mappings, tid, &registers) {
        return Ok(false);
    }
    // What the kernel would do on the way back: make the call again, or finish what is left of it.
    if safe_point::is_interrupted(&registers) {
        registers.rax =
            if registers.rax as i64 == RESTART_BLOCK { libc::SYS_restart_syscall as u64 } else { registers.orig_rax };
        registers.rip -= 2;
    }
    registers.rsp -= RED_ZONE + 8;
    target.memory.write_all_at(&registers.rip.to_ne_bytes(), registers.rsp)?;
    (registers.rip, registers.orig_rax) = (stub, u64::MAX);
    ptrace::setregs(thread, registers)?;
    Ok(true)
}
