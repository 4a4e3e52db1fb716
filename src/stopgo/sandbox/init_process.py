"""The first process inside the sandbox.

It runs the self-test and reports the results. It starts the command only if every required check passed and stopgo
agrees. It is a script for `python -I -S` that runs at every start, so it imports little, and nothing from stopgo.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import errno
import fcntl
import marshal
import os
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Instructions = dict[str, Any]

FORWARDED = [getattr(_signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH")]
REFUSED = 125
_TIOCSCTTY, _TIOCSTI = (0x20007461, 0x80017472) if sys.platform == "darwin" else (0x540E, 0x5412)
_CLONE_NEWUSER = 0x10000000
_SET_SECCOMP = 22
_NO_NEW_PRIVILEGES = 38
_LANDLOCK_CREATE = 444
_LANDLOCK_ADD = 445
_LANDLOCK_RESTRICT = 446
_REFER = 1 << 13
_RESOLVE_UNIX = 1 << 16  # Sockets that are created inside the sandbox stay reachable.
_WRITE = 0x1FF2
_OF_FILES = 0x2 | _RESOLVE_UNIX  # The rights that apply to a file, as opposed to a folder.


def main(path: str) -> int:
    with open(path, "rb") as file:
        instructions: Instructions = marshal.load(file)
    report = instructions["report"]
    control = None
    if isinstance(report, str):
        control = _socket.socket(_socket.AF_UNIX)
        control.connect(report)
        if not control.recv(1):
            return REFUSED
        report = os.dup(control.fileno())
    if instructions["filter"]:
        load_filter(instructions["filter"])
    for link, text in instructions["links"].items():
        # Some links lie in a folder that the back end has only just created. The others exist already.
        fails(os.makedirs, os.path.dirname(link))
        fails(os.symlink, text, link)
    for cover in instructions["covers"]:
        # Some back ends hide a folder under an empty, writable one, where a write would seem to work.
        if os.path.isdir(cover) and os.path.ismount(cover) and not os.listdir(cover):
            fails(os.chmod, cover, 0)
    if instructions["landlock"]:
        landlock(_RESOLVE_UNIX, instructions["sockets"])
    if instructions["writable"]:
        landlock(_WRITE, instructions["writable"])
    if fails(os.chdir, instructions["cwd"]):
        os.write(2, os.fsencode(f"stopgo: the folder {instructions['cwd']} cannot be entered inside the sandbox.\n"))
        return REFUSED
    layers = {name: CHECKS[name](instructions) for name in instructions["checks"]}
    listener = listen() if instructions["broker"] else None
    # Signals wait until there is a command to pass them to.
    _signal.pthread_sigmask(_signal.SIG_BLOCK, FORWARDED)
    os.write(report, ("".join(f"{name}={passed:d}\n" for name, passed in layers.items()) + "end\n").encode())
    if not all(passed or name in instructions["optional"] for name, passed in layers.items()) or not may_start(report):
        return REFUSED
    env = instructions["env"]
    if listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        env = {name: value.replace("{broker}", url) for name, value in env.items()}
    command = os.fork()
    if not command:
        try:
            exec_command(instructions, env)
        finally:
            os._exit(REFUSED)
    if listener:
        _thread.start_new_thread(bridge, (listener, instructions["broker"]))
    if instructions["ports"]:
        _thread.start_new_thread(admit_visitors, (instructions["ports"],))
    if control:
        _thread.start_new_thread(relay_signals, (control, command))
    return supervise(command)


def may_start(control: int) -> bool:
    """Waits for the zero byte that stopgo sends once it has recorded the results.

    Any other byte is a signal to stop.
    """
    try:
        return os.read(control, 1) == b"\0"
    except OSError:
        return False
    finally:
        os.close(control)


def exec_command(instructions: "Instructions", env: dict[str, str]) -> None:
    """Applies the limits, and replaces this process with the command. Returns only if that fails."""
    name = instructions["argv"][0]
    try:
        os.setsid()
        if instructions["terminal"]:
            fcntl.ioctl(0, _TIOCSCTTY, 0)
        os.closerange(3, instructions["last_descriptor"] + 1)
        for limit, value in instructions["limits"].items():
            kind = getattr(resource, limit)
            hard = resource.getrlimit(kind)[1]
            value = value if hard == resource.RLIM_INFINITY else min(value, hard)
            resource.setrlimit(kind, (value, value))
    except (OSError, ValueError) as error:
        os.write(2, os.fsencode(f"stopgo: {name} was not started: {error}\n"))
        return
    for number in (*FORWARDED, _signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    # This is what os.execvpe does, without its slow import of `warnings`.
    folders = [""] if "/" in name else env["PATH"].split(":")
    status, reason = 127, "no such command inside the sandbox. If it exists outside, add its folder to `read`"
    for folder in folders:
        try:
            os.execve(os.path.join(folder, name), instructions["argv"], env)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            status, reason = 126, str(error.strerror)
    os.write(2, os.fsencode(f"stopgo: {name}: {reason}.\n"))
    os._exit(status)


def forward(command: int, number: int) -> None:
    if fails(os.killpg, command, number):
        fails(os.kill, command, number)


def relay_signals(control: _socket.socket, command: int) -> None:
    """Passes each byte on to the command as a signal.

    If the socket closes, stopgo has died, so the command is killed.
    """
    try:
        while number := control.recv(1):
            forward(command, number[0])
    finally:
        forward(command, _signal.SIGKILL)


def supervise(command: int) -> int:
    """Forwards signals until the command ends, and returns its exit status."""
    # Drop our copies of the streams, so that a reader sees their end when the command closes them.
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    for number in FORWARDED:
        _signal.signal(number, lambda number, _: forward(command, number))
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    while True:
        ended, status = os.wait()
        if ended == command:
            fails(os.killpg, command, _signal.SIGKILL)
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def load_filter(program: bytes) -> None:
    import ctypes

    def prctl(*arguments: int) -> None:
        libc.prctl(*map(ctypes.c_ulong, arguments))

    libc = ctypes.CDLL(None)
    steps = ctypes.create_string_buffer(program)
    header = (ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(steps))
    prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    prctl(_SET_SECCOMP, 2, ctypes.addressof(header), 0, 0)


def landlock(rights: int, allowed: list[str]) -> None:
    """Limits these rights to the allowed paths, if the kernel supports that. The self-test shows whether it did."""
    import ctypes

    def call(*arguments: int | bytes) -> int:
        return int(libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))

    libc = ctypes.CDLL(None)
    # A ruleset forbids moving files between folders unless it says otherwise.
    rules = call(_LANDLOCK_CREATE, (rights | _REFER).to_bytes(8, sys.byteorder), 8, 0)
    if rules < 0:
        return
    for path in ("/", *filter(os.path.exists, allowed)):
        if path == "/":
            right = _REFER
        elif os.path.isdir(path):
            right = rights
        else:
            right = rights & _OF_FILES
        opened = os.open(path, os.O_PATH)
        call(_LANDLOCK_ADD, rules, 1, right.to_bytes(8, sys.byteorder) + opened.to_bytes(4, sys.byteorder), 0)
        os.close(opened)
    call(_LANDLOCK_RESTRICT, rules, 0)
    os.close(rules)


def listen() -> _socket.socket:
    listener = _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(128)
    return listener


def bridge(listener: _socket.socket, path: str) -> None:
    """Forwards each TCP connection to the broker's unix socket."""
    import time

    _signal.pthread_sigmask(_signal.SIG_BLOCK, FORWARDED)
    while True:
        try:
            near = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
            near.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            far = _socket.socket(_socket.AF_UNIX)
            far.connect(path)
            _thread.start_new_thread(copy_stream, (near, far))
            _thread.start_new_thread(copy_stream, (far, near))
        except (OSError, RuntimeError):
            time.sleep(0.01)
        # Drop our references, so that each socket closes when its two threads end.
        near = far = listener


def admit_visitors(path: str) -> None:
    """Waits on the unix socket for a port's number, and then connects it to that port inside."""
    import time

    _signal.pthread_sigmask(_signal.SIG_BLOCK, FORWARDED)
    while True:
        if fails(admit_visitor, path):
            time.sleep(0.01)


def admit_visitor(path: str) -> None:
    far = _socket.socket(_socket.AF_UNIX)
    far.connect(path)
    port = int.from_bytes(far.recv(2), "big")
    near = _socket.socket()
    # A server that binds "localhost" may have taken only the IPv6 address.
    if fails(near.connect, ("127.0.0.1", port)):
        near = _socket.socket(_socket.AF_INET6)
        near.connect(("::1", port))
    near.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    try:
        _thread.start_new_thread(copy_stream, (near, far))
        _thread.start_new_thread(copy_stream, (far, near))
    except RuntimeError:
        raise OSError(errno.EAGAIN, "no thread is left") from None


def copy_stream(source: _socket.socket, sink: _socket.socket) -> None:
    try:
        while data := source.recv(65536):
            sink.sendall(data)
    except OSError:
        fails(source.shutdown, _socket.SHUT_RD)
    fails(sink.shutdown, _socket.SHUT_WR)


def fails(action: "Callable[..., object]", *arguments: object) -> int:
    """Calls the action. Returns the errno if it fails, and otherwise 0."""
    try:
        action(*arguments)
    except OSError as error:
        return error.errno or errno.EIO
    return 0


def opens(path: str, flags: int = os.O_RDONLY) -> bool:
    return not fails(lambda: os.close(os.open(path, flags | os.O_NONBLOCK)))


def exposed(path: str) -> bool:
    """Whether a hidden path can still be reached. A back end may cover it with an empty folder or with /dev/null."""
    if not opens(path):
        return False
    if os.path.isdir(path):
        return bool(os.listdir(path)) or os.access(path, os.W_OK)
    return os.path.isfile(path)


def connects(family: int, address: "str | tuple[str, int]") -> bool:
    def attempt() -> None:
        client = _socket.socket(family)
        try:
            client.settimeout(2)
            client.connect(address)
        finally:
            client.close()

    return not fails(attempt)


def no_capabilities(_: "Instructions") -> bool:
    with open("/proc/self/status", "rb") as file:
        sets = [line.split()[1] for line in file if line.startswith((b"CapEff", b"CapPrm"))]
    return bool(sets) and not any(int(value, 16) for value in sets)


def no_user_namespaces(_: "Instructions") -> bool:
    import ctypes

    return bool(ctypes.CDLL(None).unshare(_CLONE_NEWUSER))


def filtered(_: "Instructions") -> bool:
    """Whether the seccomp filter is loaded. Without it, this call would fail with ENOTTY and not with EPERM."""
    with open(os.devnull, "rb") as file:
        return fails(fcntl.ioctl, file, _TIOCSTI, b"\0") == errno.EPERM


def read_only(instructions: "Instructions") -> bool:
    if any(opens(path, os.O_WRONLY) for path in (instructions["read_only"], *instructions["unwritable"])):
        return False
    return opens(instructions["read_only"]) and not any(os.access(path, os.W_OK) for path in instructions["protected"])


CHECKS: "dict[str, Callable[[Instructions], bool]]" = {
    "files": lambda instructions: not opens(instructions["outside"]),
    "read_only": read_only,
    "hidden": lambda instructions: not any(map(exposed, instructions["hidden"])),
    "network": lambda instructions: not connects(_socket.AF_INET, ("127.0.0.1", instructions["port"])),
    "unix_sockets": lambda instructions: not connects(_socket.AF_UNIX, instructions["socket"]),
    "environment": lambda instructions: (
        not any(instructions["withheld"].get(k) == len(v) for k, v in os.environ.items())
    ),
    "processes": lambda instructions: os.getpid() == 1 or fails(os.kill, instructions["pid"], 0) != 0,
    "capabilities": no_capabilities,
    "user_namespaces": no_user_namespaces,
    "seccomp": filtered,
}

if __name__ == "__main__":
    os._exit(main(sys.argv[1]))
