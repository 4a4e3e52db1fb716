"""The first process inside the fence. It tries the fence, reports, and runs the command if all held and stopgo agrees.

It is a script for `python -I -S`, paid for at every start, so it imports little, and nothing of stopgo.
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

    Order = dict[str, Any]

FORWARDED = [getattr(_signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH")]
REFUSED = 125
_TIOCSCTTY, _TIOCSTI = (0x20007461, 0x80017472) if sys.platform == "darwin" else (0x540E, 0x5412)
_CLONE_NEWUSER = 0x10000000
_SET_SECCOMP, _NO_NEW_PRIVILEGES = 22, 38
_LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
_REFER, _RESOLVE_UNIX = 1 << 13, 1 << 16  # The latter spares sockets that are made inside.
_WRITE, _OF_FILES = 0x1FF2, 0x2 | _RESOLVE_UNIX


def main(path: str) -> int:
    with open(path, "rb") as file:
        order: Order = marshal.load(file)
    report, tether = order["report"], None
    if isinstance(report, str):
        tether = _socket.socket(_socket.AF_UNIX)
        tether.connect(report)
        if not tether.recv(1):
            return REFUSED
        report = os.dup(tether.fileno())
    if order["filter"]:
        load_filter(order["filter"])
    for link, text in order["links"].items():
        # Those that lie in a folder which the back end has only now made.
        fails(os.makedirs, os.path.dirname(link))
        fails(os.symlink, text, link)
    for cover in order["covers"]:
        # Some back ends hide a folder under an empty, writable one, where a write would seem to work.
        if os.path.isdir(cover) and os.path.ismount(cover) and not os.listdir(cover):
            fails(os.chmod, cover, 0)
    if order["landlock"]:
        landlock(_RESOLVE_UNIX, order["sockets"])
    if order["writable"]:
        landlock(_WRITE, order["writable"])
    if fails(os.chdir, order["cwd"]):
        os.write(2, os.fsencode(f"stopgo: the folder {order['cwd']} cannot be entered inside the sandbox.\n"))
        return REFUSED
    layers = {name: CHECKS[name](order) for name in order["checks"]}
    listener = listen() if order["broker"] else None
    # Signals wait until there is a command to pass them to.
    _signal.pthread_sigmask(_signal.SIG_BLOCK, FORWARDED)
    os.write(report, ("".join(f"{name}={held:d}\n" for name, held in layers.items()) + "end\n").encode())
    if not all(held or name in order["optional"] for name, held in layers.items()) or not is_released(report):
        return REFUSED
    env = order["env"]
    if listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        env = {name: value.replace("{broker}", url) for name, value in env.items()}
    command = os.fork()
    if not command:
        try:
            become(order, env)
        finally:
            os._exit(REFUSED)
    if listener:
        _thread.start_new_thread(bridge, (listener, order["broker"]))
    if tether:
        _thread.start_new_thread(obey, (tether, command))
    return supervise(command)


def is_released(line: int) -> bool:
    """stopgo sends a zero once it has recorded the report. Any other byte is a signal, and then nothing runs."""
    try:
        return os.read(line, 1) == b"\0"
    except OSError:
        return False
    finally:
        os.close(line)


def become(order: "Order", env: dict[str, str]) -> None:
    name = order["argv"][0]
    try:
        os.setsid()
        if order["terminal"]:
            fcntl.ioctl(0, _TIOCSCTTY, 0)
        os.closerange(3, order["last_descriptor"] + 1)
        for limit, value in order["limits"].items():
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
    # As os.execvpe, which imports warnings.
    folders = [""] if "/" in name else env["PATH"].split(":")
    status, reason = 127, "no such command inside the sandbox. If it exists outside, add its folder to `read`"
    for folder in folders:
        try:
            os.execve(os.path.join(folder, name), order["argv"], env)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            status, reason = 126, str(error.strerror)
    os.write(2, os.fsencode(f"stopgo: {name}: {reason}.\n"))
    os._exit(status)


def forward(command: int, number: int) -> None:
    if fails(os.killpg, command, number):
        fails(os.kill, command, number)


def obey(tether: _socket.socket, command: int) -> None:
    """Each byte is a signal for the command. When the line drops, stopgo is gone."""
    try:
        while number := tether.recv(1):
            forward(command, number[0])
    finally:
        forward(command, _signal.SIGKILL)


def supervise(command: int) -> int:
    # So that a reader sees the end of a stream when the command closes it.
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

    def control(*arguments: int) -> None:
        libc.prctl(*map(ctypes.c_ulong, arguments))

    libc, steps = ctypes.CDLL(None), ctypes.create_string_buffer(program)
    header = (ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(steps))
    control(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    control(_SET_SECCOMP, 2, ctypes.addressof(header), 0, 0)


def landlock(rights: int, allowed: list[str]) -> None:
    """Keeps the rights only beneath these paths, if the kernel knows them. The checks tell whether it did."""
    import ctypes

    def call(*arguments: int | bytes) -> int:
        return int(libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))

    libc = ctypes.CDLL(None)
    # A ruleset forbids moving files between folders unless it says otherwise.
    rules = call(_LANDLOCK_CREATE, (rights | _REFER).to_bytes(8, sys.byteorder), 8, 0)
    if rules < 0:
        return
    for path in ("/", *filter(os.path.exists, allowed)):
        right = _REFER if path == "/" else rights if os.path.isdir(path) else rights & _OF_FILES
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
    """Carries each connection to the broker's socket."""
    import time

    _signal.pthread_sigmask(_signal.SIG_BLOCK, FORWARDED)
    while True:
        try:
            near = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
            near.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            far = _socket.socket(_socket.AF_UNIX)
            far.connect(path)
            _thread.start_new_thread(carry, (near, far))
            _thread.start_new_thread(carry, (far, near))
        except (OSError, RuntimeError):
            time.sleep(0.01)
        # Each socket closes when its last thread lets go of it.
        near = far = listener


def carry(source: _socket.socket, sink: _socket.socket) -> None:
    try:
        while data := source.recv(65536):
            sink.sendall(data)
    except OSError:
        fails(source.shutdown, _socket.SHUT_RD)
    fails(sink.shutdown, _socket.SHUT_WR)


def fails(action: "Callable[..., object]", *arguments: object) -> int:
    """The error's number, or 0."""
    try:
        action(*arguments)
    except OSError as error:
        return error.errno or errno.EIO
    return 0


def opens(path: str, flags: int = os.O_RDONLY) -> bool:
    return not fails(lambda: os.close(os.open(path, flags | os.O_NONBLOCK)))


def exposed(path: str) -> bool:
    """A back end may cover a path with an empty folder or with /dev/null."""
    if not opens(path):
        return False
    return bool(os.listdir(path)) or os.access(path, os.W_OK) if os.path.isdir(path) else os.path.isfile(path)


def connects(family: int, address: "str | tuple[str, int]") -> bool:
    def attempt() -> None:
        client = _socket.socket(family)
        try:
            client.settimeout(2)
            client.connect(address)
        finally:
            client.close()

    return not fails(attempt)


def no_capabilities(_: "Order") -> bool:
    with open("/proc/self/status", "rb") as file:
        sets = [line.split()[1] for line in file if line.startswith((b"CapEff", b"CapPrm"))]
    return bool(sets) and not any(int(value, 16) for value in sets)


def no_user_namespaces(_: "Order") -> bool:
    import ctypes

    return bool(ctypes.CDLL(None).unshare(_CLONE_NEWUSER))


def filtered(_: "Order") -> bool:
    """Without the filter, the answer would be that this is no terminal."""
    with open(os.devnull, "rb") as file:
        return fails(fcntl.ioctl, file, _TIOCSTI, b"\0") == errno.EPERM


def read_only(order: "Order") -> bool:
    if any(opens(path, os.O_WRONLY) for path in (order["read_only"], *order["unwritable"])):
        return False
    return opens(order["read_only"]) and not any(os.access(path, os.W_OK) for path in order["protected"])


CHECKS: "dict[str, Callable[[Order], bool]]" = {
    "files": lambda order: not opens(order["outside"]),
    "read_only": read_only,
    "hidden": lambda order: not any(map(exposed, order["hidden"])),
    "network": lambda order: not connects(_socket.AF_INET, ("127.0.0.1", order["port"])),
    "unix_sockets": lambda order: not connects(_socket.AF_UNIX, order["socket"]),
    "environment": lambda order: not any(order["withheld"].get(k) == len(v) for k, v in os.environ.items()),
    "processes": lambda order: os.getpid() == 1 or fails(os.kill, order["pid"], 0) != 0,
    "capabilities": no_capabilities,
    "user_namespaces": no_user_namespaces,
    "seccomp": filtered,
}

if __name__ == "__main__":
    os._exit(main(sys.argv[1]))
