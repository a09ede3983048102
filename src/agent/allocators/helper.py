"""Reads CuPy's and JAX's pools for `--tensors`, inside the watched program.

It imports only modules that every interpreter has loaded, and uses a framework only once the program has imported it.
An error stops the reading of that framework, is reported by the agent, and never reaches the program.
"""

import _thread
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # The agent puts these into the module. Each takes bytes and then numbers, and gives -1 if it has done nothing.
    def agent_generation() -> int:
        """A number that stays the same for as long as this helper is wanted."""

    def agent_has_context(unused: bytes, device: int, /) -> int:
        """1 if the device's primary context is active."""

    def agent_open(file: bytes, device: int, used: int, reserved: int, /) -> int:
        """The id of a new pool, whose owner is the package that has this file."""

    def agent_figures(unused: bytes, pool: int, used: int, reserved: int, most_used: int, has_blocks: int, /) -> int:
        """Takes a pool's present figures."""

    def agent_handed_out(unused: bytes, pool: int, address: int, size: int, used: int, reserved: int, /) -> object:
        """Takes a new block. It counts as live for as long as the result does."""

    def agent_refused(unused: bytes, pool: int, size: int, /) -> int:
        """Takes a request that the pool has given up on."""

    def agent_stop(file_and_reason: bytes, /) -> int:
        """Drops the pools of the package that has this file."""


PAUSE_SECONDS = 0.05
GENERATION = agent_generation()


class Framework:
    """What is common to the readers of both frameworks."""

    def __init__(self, module: "Any") -> None:
        self.file = str(module.__file__).encode(errors="replace")
        self.pool_ids: dict[int, int] = {}
        self.is_stopped = False

    def pool_id(self, device: int, used: int, reserved: int) -> int:
        if device not in self.pool_ids:
            self.pool_ids[device] = agent_open(self.file, device, used, reserved)
        return self.pool_ids[device]

    def stop(self, error: Exception) -> None:
        if not self.is_stopped:
            self.is_stopped = True
            reason = f"the Python helper met {type(error).__name__}: {str(error)[:200]}".replace("\0", " ")
            agent_stop(self.file + b"\n" + reason.encode(errors="replace"))

    def poll(self) -> None:
        raise NotImplementedError


class Jax(Framework):
    """JAX has no hook for a block, so only its totals are read."""

    def poll(self) -> None:
        # Asking for the devices would start JAX's backends, and take most of the GPU.
        if not sys.modules["jax._src.xla_bridge"].backends_are_initialized():
            return
        for device in sys.modules["jax"].local_devices():
            stats = device.memory_stats() if device.platform == "gpu" else None
            # The allocators that have no pool of their own give no such figure.
            if stats and stats.get("pool_bytes"):
                used = stats["bytes_in_use"]
                reserved = stats["pool_bytes"]
                pool = self.pool_id(device.local_hardware_id, used, reserved)
                agent_figures(b"", pool, used, reserved, stats["peak_bytes_in_use"], 0)


class FollowedAllocator:
    """Stands in for a CuPy pool's `malloc`. Unlike a `MemoryHook`, it serves every thread."""

    def __init__(self, reader: "Cupy", malloc: "Any") -> None:
        self.reader = reader
        self.malloc = malloc

    def __call__(self, size: int) -> "Any":
        try:
            pointer = self.malloc(size)
        except BaseException as error:
            if isinstance(error, MemoryError):
                self.reader.on_refusal(size)
            # The program's traceback should not show this frame.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        if size and not self.reader.is_stopped:
            self.reader.on_block(self.malloc.__self__, pointer.mem)
        return pointer


class Cupy(Framework):
    def __init__(self, cuda: "Any") -> None:
        super().__init__(cuda.memory)
        self.cuda = cuda
        self.set_allocator: Callable[[Any], None] = cuda.set_allocator
        self.get_allocator: Callable[[], Any] = cuda.get_allocator
        # By device, weak references to the pools' parts for that device. A pool must still die with its last user.
        self.parts: dict[int, list[Any]] = {}
        self.has_default_part = False

    def install(self) -> None:
        """Follows the pool that is in use and each that the program sets later, and keeps that from showing."""

        def set_allocator(allocator: "Any" = None) -> None:
            self.set_allocator(self.followed(allocator))

        def get_allocator() -> "Any":
            allocator = self.get_allocator()
            return allocator.malloc if isinstance(allocator, FollowedAllocator) else allocator

        for module in (self.cuda, self.cuda.memory):
            module.set_allocator = set_allocator
            module.get_allocator = get_allocator
        self.follow_current()

    def uninstall(self) -> None:
        self.is_stopped = True
        for module in (self.cuda, self.cuda.memory):
            module.set_allocator = self.set_allocator
            module.get_allocator = self.get_allocator
        current = self.get_allocator()
        if isinstance(current, FollowedAllocator):
            self.set_allocator(current.malloc)

    def followed(self, allocator: "Any") -> "Any":
        is_pool = isinstance(getattr(allocator, "__self__", None), self.cuda.MemoryPool)
        return FollowedAllocator(self, allocator) if is_pool and not self.is_stopped else allocator

    def follow_current(self) -> None:
        current = self.get_allocator()
        followed = self.followed(current)
        if followed is not current and self.get_allocator() is current:
            self.set_allocator(followed)

    def default_pool(self) -> "Any":
        """None while CuPy is still being imported."""
        cupy = sys.modules["cupy"]
        return cupy.get_default_memory_pool() if hasattr(cupy, "get_default_memory_pool") else None

    def figures(self, device: int) -> tuple[int, int]:
        """Used and reserved bytes. For device 0, that must be the calling thread's current one."""
        parts = [part for reference in self.parts.get(device, ()) if (part := reference()) is not None]
        if device == 0 and not self.has_default_part and (default := self.default_pool()) is not None:
            parts.append(default)
        used = reserved = 0
        for part in parts:
            used += part.used_bytes()
            reserved += part.total_bytes()
        return used, reserved

    def on_block(self, pool: "Any", memory: "Any") -> None:
        try:
            device = memory.device_id
            parts = self.parts.setdefault(device, [])
            if memory.pool not in parts:
                parts[:] = [*(reference for reference in parts if reference() is not None), memory.pool]
                self.has_default_part |= device == 0 and pool is self.default_pool()
            used, reserved = self.figures(device)
            pool_id = self.pool_id(device, used, reserved)
            memory.ctxtop_block = agent_handed_out(b"", pool_id, memory.ptr, memory.size, used, reserved)
        except Exception as error:
            self.stop(error)

    def report(self, device: int) -> int:
        used, reserved = self.figures(device)
        pool_id = self.pool_id(device, used, reserved)
        agent_figures(b"", pool_id, used, reserved, used, 1)
        return pool_id

    def on_refusal(self, size: int) -> None:
        try:
            if not self.is_stopped:
                agent_refused(b"", self.report(self.cuda.get_device_id()), size)
        except Exception as error:
            self.stop(error)

    def poll(self) -> None:
        # The program may have kept `set_allocator` from before it was replaced.
        self.follow_current()
        for device in {0, *self.parts}:
            if agent_has_context(b"", device) == 1 or device in self.parts:
                self.report(device)


class Helper:
    def __init__(self) -> None:
        self.cupy: Cupy | None = None
        self.jax: Jax | None = None
        self.is_over = False
        self.polling = _thread.allocate_lock()
        self.installing = _thread.allocate_lock()

    def find_spec(self, name: str, *unused: object) -> None:
        """As an import hook that finds nothing, it catches CuPy during its import, before any array is made."""
        if self.cupy is None and name.startswith("cupy") and not self.is_over:
            self.find_cupy()

    def find_cupy(self) -> None:
        cuda = sys.modules.get("cupy.cuda")
        needed = ("memory", "MemoryPool", "set_allocator", "get_allocator")
        if cuda is None or not all(name in vars(cuda) for name in needed) or not self.installing.acquire(False):
            return
        self.cupy = Cupy(cuda)
        try:
            self.cupy.install()
        except Exception as error:
            self.cupy.stop(error)
        self.poll_once_more_at_exit()

    def find_jax(self) -> None:
        jax = sys.modules.get("jax")
        if jax is not None and "local_devices" in vars(jax):
            self.jax = Jax(jax)
            self.poll_once_more_at_exit()

    def poll_once_more_at_exit(self) -> None:
        """The latest handler runs first, so this one runs before the framework's own has shut it down."""
        if "atexit" in sys.modules:
            sys.modules["atexit"].register(self.finish)

    def finish(self) -> None:
        # In a forked child the lock may be held by a thread that no longer exists.
        if agent_generation() == GENERATION:
            with self.polling:
                self.poll()
                self.is_over = True

    def poll(self) -> None:
        if self.is_over:
            return
        if self.cupy is None:
            self.find_cupy()
        if self.jax is None:
            self.find_jax()
        for framework in (self.cupy, self.jax):
            if framework is not None and not framework.is_stopped:
                try:
                    framework.poll()
                except Exception as error:
                    framework.stop(error)

    def run(self) -> None:
        while not self.is_over and agent_generation() == GENERATION:
            with self.polling:
                self.poll()
            time.sleep(PAUSE_SECONDS)
        self.is_over = True
        if self.cupy is not None and agent_generation() != GENERATION:
            self.cupy.uninstall()


def start() -> None:
    helper = Helper()
    helper.find_cupy()
    if helper.cupy is None:
        # It is never taken out again, since that would make an import that is under way skip a finder.
        sys.meta_path.insert(0, helper)
    _thread.start_new_thread(helper.run, ())


start()
