"""A policy as one value that can be signed and sent, and back into a folder that loads with the same digest."""

import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.core.variables import REFERENCE, SECRET_NAME
from stopgo.policy.bases import PACK_MARK, SNAPSHOTS
from stopgo.policy.folder import CONFIG, read_folder
from stopgo.policy.layers.settings import leaves
from stopgo.policy.source import Source

_USERS_OWN_KEYS = ("patterns", "task", "records", "actions", "forms", "mappings", "tools")
"""In these tables a key is a name that the user chose, so `secret` there is no credential."""
_URL_WITH_A_SECRET = re.compile(r"\w+://[^/@\s]*:[^/@\s]+@|https://hooks\.slack\.com/.")
"""One with a password, or Slack's webhook, with which anyone can post a false ticket to the reviewers."""
_SHORTEST = 6


class Bundle(Struct, frozen=True):
    """The files of a policy, with those of its bases and packs. A newer policy has a higher `serial`."""

    serial: int
    digest: str
    files: dict[str, bytes]


def bundle_of(source: Source, serial: int) -> Bundle:
    return Bundle(serial, source.folder.digest, source.folder.files)


def refuse_secrets(source: Source) -> None:
    """Raise if a stopgo.toml spells out a credential. A base's file is sent whole, even where a layer replaces it."""
    for name in (layer.prefix + CONFIG for layer in source.folder.layers):
        for key, value in leaves(tomllib.loads(source.folder.text(name))):
            if key[0] not in _USERS_OWN_KEYS and isinstance(value, str) and _is_credential(key, value):
                raise StopgoError(
                    f"The policy is not sent to laptops, since {name} spells out `{'.'.join(key)}`. "
                    'Name a variable instead, as in "${NAME}".'
                )


def _is_credential(key: Sequence[str], value: str) -> bool:
    if not value or REFERENCE.search(value):
        return False
    if key[-1].lower().endswith(("secret", "token")) or _URL_WITH_A_SECRET.match(value):
        return True
    is_passed_on = len(key) > 1 and key[-2] in ("headers", "env")
    # A path or a short word, as in SSH_KEY or SORT_KEY, is no credential.
    return is_passed_on and bool(SECRET_NAME.search(key[-1])) and not os.path.isabs(value) and len(value) >= _SHORTEST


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
