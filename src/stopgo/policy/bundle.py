"""A policy as one value that can be signed and sent, and back into a folder that loads with the same digest."""

import os
import secrets
import shutil
from pathlib import Path

from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.policy.bases import PACK_MARK, SNAPSHOTS
from stopgo.policy.folder import read_folder
from stopgo.policy.layers.settings import leaves
from stopgo.policy.source import Source

_USERS_OWN_KEYS = ("patterns", "task", "records", "actions", "forms", "mappings", "tools")
"""In these tables a key is a name that the user chose, so `secret` there is no credential."""


class Bundle(Struct, frozen=True):
    """The files of a policy, with those of its bases and packs. A newer policy has a higher `serial`."""

    serial: int
    digest: str
    files: dict[str, bytes]


def bundle_of(source: Source, serial: int) -> Bundle:
    return Bundle(serial, source.folder.digest, source.folder.files)


def refuse_secrets(source: Source) -> None:
    """Raise if stopgo.toml spells out a secret. Whoever has the secret of a webhook or a sign-in can pose as it."""
    for key, value in leaves(source.toml.data):
        is_secret = key[0] not in _USERS_OWN_KEYS and key[-1].lower().endswith(("secret", "token"))
        if is_secret and isinstance(value, str) and "${" not in value:
            raise StopgoError(
                f"The policy is not sent to laptops, since stopgo.toml spells out `{'.'.join(key)}`. "
                'Name a variable instead, as in "${NAME}".'
            )


def unpack(bundle: Bundle, under: Path) -> Path:
    """Write the files below `under`, unless they are there unchanged. Returns the policy's own folder."""
    top = under / bundle.digest[:16]
    # Deep enough that a base such as ../../base stays inside.
    depth = max(Path(name).parts.count("..") for name in bundle.files)
    own = Path(*["_"] * depth, "_policy")
    if _holds(top / own, bundle):
        return top / own
    draft = under / f".{secrets.token_hex(8)}"
    try:
        for name, data in bundle.files.items():
            placed = f"{SNAPSHOTS}/{name.removeprefix(PACK_MARK)}" if name.startswith(PACK_MARK) else name
            path = Path(os.path.normpath(draft / own / placed))
            if not path.is_relative_to(draft):
                raise StopgoError(f"The server's policy has a file outside its folders: `{name}`.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        if not _holds(draft / own, bundle):
            raise StopgoError(
                "The server's policy does not read the same here. Install the server's release of stopgo, "
                "and name each base by one plain path in `extends`."
            )
        shutil.rmtree(top, ignore_errors=True)
        draft.rename(top)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return top / own


def _holds(path: Path, bundle: Bundle) -> bool:
    try:
        return read_folder(path, accepted_packs=True).digest == bundle.digest
    except StopgoError:
        return False
