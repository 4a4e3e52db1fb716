"""The system call filter, as classic BPF. It is short enough to need no library."""

import errno
import os
import stat
import struct

from stopgo.sandbox.spec import SandboxError

# For each machine: its audit number, and its column in the tables below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
Numbers = tuple[int, int | None]
REFUSED: dict[str, Numbers] = {
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "chroot": (161, 51),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "open_tree_attr": (467, 467),
    "unshare": (272, 97),
    "setns": (308, 268),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "init_module": (175, 105),
    "finit_module": (313, 273),
    "delete_module": (176, 106),
    "kexec_load": (246, 104),
    "kexec_file_load": (320, 294),
    "syslog": (103, 116),
    "acct": (163, 89),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "reboot": (169, 142),
    "modify_ldt": (154, None),
}
# These keep their flags in memory, where a filter cannot look. On ENOSYS, libraries fall back to the older call.
_ABSENT: dict[str, Numbers] = {"clone3": (435, 435), "openat2": (437, 437)}
# A setuid file left in the workspace would give the user's rights to anyone outside. Each entry has the call's numbers
# and the position of its mode argument.
_MODES: dict[str, tuple[Numbers, int]] = {
    "chmod": ((90, None), 1),
    "fchmod": ((91, 52), 1),
    "fchmodat": ((268, 53), 2),
    "fchmodat2": ((452, 452), 2),
    "creat": ((85, None), 1),
    "mknod": ((133, None), 1),
    "mknodat": ((259, 33), 2),
}
_OPENS: dict[str, tuple[Numbers, int]] = {"open": ((2, None), 2), "openat": ((257, 56), 3)}
_IOCTL = (16, 29)
_SOCKET = (41, 198)
_CLONE = (56, 220)
_TIOCSTI = 0x5412
_TIOCLINUX = 0x541C
_CREATES = 0o100 | 0o20000000  # O_CREAT, O_TMPFILE
_CLONE_NEWUSER = 0x10000000
# Unix, IPv4, IPv6 and netlink. Some others, such as vsock, pass through a network namespace.
_FAMILIES = (1, 2, 10, 16)
_X32 = 0x40000000

# The opcodes of classic BPF.
_LOAD = 0x20
_EQUAL = 0x15
_AT_LEAST = 0x35
_HAS_BITS = 0x45
_RETURN = 0x06
Code = list[tuple[int, int, int, int]]
_ALLOW: Code = [(_RETURN, 0, 0, 0x7FFF0000)]
_KILL: Code = [(_RETURN, 0, 0, 0x80000000)]


def program() -> bytes:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise SandboxError(f"There is no system call filter for {machine}. Use an x86_64 or aarch64 machine.")
    audit, column = _MACHINES[machine]
    refuse = _fail(errno.EPERM)

    def on(numbers: Numbers, body: Code) -> Code:
        number = numbers[column]
        return [] if number is None else _when(_EQUAL, number, body)

    def no_setuid(mode: int) -> Code:
        return _argument(mode) + _when(_HAS_BITS, stat.S_ISUID, refuse) + _ALLOW

    # Another ABI numbers its calls differently, and so would pass every test below.
    code: Code = [(_LOAD, 0, 0, 4), (_EQUAL, 1, 0, audit), *_KILL, (_LOAD, 0, 0, 0)]
    code += _when(_AT_LEAST, _X32, _fail(errno.ENOSYS))
    for numbers in REFUSED.values():
        code += on(numbers, refuse)
    for numbers in _ABSENT.values():
        code += on(numbers, _fail(errno.ENOSYS))
    for numbers, mode in _MODES.values():
        code += on(numbers, no_setuid(mode))
    for numbers, mode in _OPENS.values():
        code += on(numbers, _argument(mode - 1) + _when(_HAS_BITS, _CREATES, no_setuid(mode)) + _ALLOW)
    code += on(_IOCTL, _argument(1) + _when(_EQUAL, _TIOCSTI, refuse) + _when(_EQUAL, _TIOCLINUX, refuse) + _ALLOW)
    code += on(_CLONE, _argument(0) + _when(_HAS_BITS, _CLONE_NEWUSER, refuse) + _ALLOW)
    families = [step for family in _FAMILIES for step in _when(_EQUAL, family, _ALLOW)]
    code += on(_SOCKET, _argument(0) + families + _fail(errno.EAFNOSUPPORT))
    return b"".join(struct.pack("HBBI", *step) for step in code + _ALLOW)


def _when(test: int, value: int, body: Code) -> Code:
    return [(test, 0, len(body), value), *body]


def _argument(index: int) -> Code:
    """Loads the low 32 bits of an argument, which is all that the kernel reads of these arguments."""
    return [(_LOAD, 0, 0, 16 + 8 * index)]


def _fail(number: int) -> Code:
    return [(_RETURN, 0, 0, 0x00050000 | number)]
